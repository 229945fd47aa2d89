// Chooses options of a <select> by their text, or else their value. Gives a complaint, or "".
function (wanted) {
  if (this.localName !== "select") return "it is not a select; click it, and then the option";
  if (!this.multiple && wanted.length !== 1) return "it takes exactly one option";
  const fold = (text) => text.replace(/\s+/g, " ").trim().toLowerCase();
  const options = [...this.options].filter((option) => !option.matches(":disabled"));
  const chosen = wanted.map((text) =>
    options.find((option) => option.label === text) ??
    options.find((option) => fold(option.label) === fold(text)) ??
    options.find((option) => option.value === text));
  if (chosen.includes(undefined)) {
    const missing = wanted[chosen.indexOf(undefined)];
    const near = options.filter((option) => fold(option.label).includes(fold(missing)));
    const some = (near.length ? near : options).slice(0, 20).map((option) => JSON.stringify(option.label));
    return `it has no option ${JSON.stringify(missing)} that can be chosen; it has ${some.join(", ")}`;
  }
  for (const option of this.options) option.selected = chosen.includes(option);
  this.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  this.dispatchEvent(new Event("change", { bubbles: true }));
  return "";
}
