// Runs in every page before its own scripts.

// A native <select> list is a window of its own, which screenshots miss and clicks cannot reach.
// This has Chromium draw the list inside the page instead.
(() => {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
    select:not([multiple], [size]), select[size="1"], ::picker(select) {
      appearance: base-select !important;
    }
    :where(select) { min-block-size: 0; padding-block: 0; border-radius: 2px; }
  `);
  const adopt = (root) => {
    if (root.adoptedStyleSheets && !root.adoptedStyleSheets.includes(sheet)) {
      root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
    }
  };
  adopt(document);
  // Shadow roots take no styles from the document, and a page may replace its sheets.
  for (const type of ["pointerover", "focusin"]) {
    addEventListener(type, (event) => adopt(event.composedPath()[0].getRootNode()), true);
  }
})();

// Nothing else tells us of a picker whose field lacks the focus, or of an attempt to print.
(() => {
  const leave = (news) => {
    try {
      top[Symbol.for("atlas")] = news;
    } catch {
      // A frame of another site cannot reach the top, and may not open such a picker either.
    }
  };
  for (const { prototype } of [HTMLInputElement, HTMLSelectElement]) {
    const show = prototype.showPicker;
    prototype.showPicker = function showPicker() {
      show.call(this);
      leave(this);
    };
  }
  const click = HTMLElement.prototype.click;
  HTMLInputElement.prototype.click = function () {
    click.call(this);
    if (this.type === "color") leave(this);
  };
  window.print = () => leave("print");
})();
