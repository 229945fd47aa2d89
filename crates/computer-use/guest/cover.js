// Blacks out ranges of a text, or turns a field to dots, without changing what the page says.
function (ranges) {
  const field = this.nodeType === Node.ELEMENT_NODE ? this : this.parentElement?.closest("select, textarea");
  // The browser's bubble of complaint would quote the value.
  field?.addEventListener("invalid", (event) => event.preventDefault());
  if (field) return field.style.setProperty("-webkit-text-security", "disc", "important");
  const covers = (globalThis[Symbol.for("covers")] ??= new CSSStyleSheet());
  // A selection is painted over any other highlight, so it must take its colour from that.
  covers.replaceSync(`
    ::highlight(atlas) { color: transparent; background: #000; text-shadow: none }
    ::selection, ::target-text { color: currentColor !important; background: #06f4 !important }
  `);
  for (const root of [document, this.getRootNode()]) {
    if (!root.adoptedStyleSheets.includes(covers)) root.adoptedStyleSheets.push(covers);
  }
  const highlight = CSS.highlights.get("atlas") ?? new Highlight();
  for (const old of highlight) {
    if (old.startContainer === this || !old.startContainer.isConnected) highlight.delete(old);
  }
  for (const [startOffset, endOffset] of ranges) {
    highlight.add(new StaticRange({ startContainer: this, startOffset, endContainer: this, endOffset }));
  }
  CSS.highlights.set("atlas", highlight);
}
