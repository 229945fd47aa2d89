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
