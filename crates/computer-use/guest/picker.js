// Says what a field's picker offers, if that is open. A list of suggestions is drawn by the browser's
// window, of which there is none, so a click on its field counts as opening it.
function (wasClicked) {
  const entry = (option) => ({
    value: option.value.slice(0, 1000),
    label: (option.label || option.value).slice(0, 1000),
    disabled: option.matches(":disabled"),
  });
  const list = (options) => ({ kind: "list", options: [...options].slice(0, 1000).map(entry) });
  if (this.localName === "select") {
    const isNative = this.matches(":open") && getComputedStyle(this).appearance !== "base-select";
    return isNative ? { ...list(this.options), value: this.value } : null;
  }
  if (this.localName !== "input") return null;
  if (this.matches(":open") && ["date", "datetime-local", "month", "week", "time", "color"].includes(this.type)) {
    return { kind: this.type, value: this.value, min: this.min, max: this.max, options: [] };
  }
  const suggests = this.list?.options.length && this.type !== "range" && !this.readOnly;
  // Without a doctype, a bare `:hover` matches only links.
  return wasClicked && suggests && this.matches("input:hover") ? { ...list(this.list.options), value: "" } : null;
}
