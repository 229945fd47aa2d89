// Blacks out ranges of a text, or turns an element to dots, without changing what a form would send.
function (ranges) {
  if (this.nodeType === Node.ELEMENT_NODE) {
    const element = this.closest("select") ?? this;
    // The browser's bubble of complaint would quote a field's value.
    element.addEventListener("invalid", (event) => event.preventDefault());
    for (const hint of ["placeholder", "alt"]) {
      if (element.hasAttribute(hint) && !element.value) return element.setAttribute(hint, "••••••••");
    }
    return element.style.setProperty("-webkit-text-security", "disc", "important");
  }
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
