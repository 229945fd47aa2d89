// Says what an element is. It runs in a world of its own, where the page's scripts change nothing.
function () {
  const start = this.nodeType === Node.ELEMENT_NODE ? this : this.parentElement ?? this.host;
  const roles = (...names) => names.map((role) => `[role=${role}]`).join();
  const choices = roles("tab", "checkbox", "radio", "option");
  const widgets = `a[href], button, input, textarea, select, option, label, summary, ${choices},
    ${roles("button", "link", "menuitem", "switch")}`;
  let element = start;
  while (element && !element.matches(widgets)) {
    element = element.assignedSlot ?? element.parentElement ?? element.getRootNode().host;
  }
  const isWidget = Boolean(element);
  element ??= start;

  const isButton = element.matches("button, input:is([type=submit], [type=button], [type=reset], [type=image])");
  const isToggle = element.matches("input:is([type=checkbox], [type=radio], [type=file])");
  const isEditor = start.isContentEditable === true;
  const isField = isEditor || (element.matches("input, textarea, select") && !isButton && !isToggle);
  const labelledBy = element.ariaLabelledByElements?.map((label) => label.innerText).join(" ");
  const label = element.labels?.[0]?.innerText;
  const names = [
    label,
    isButton && element.localName === "input" && element.value,
    !isField && element !== document.body && element.innerText,
    element.ariaLabel,
    labelledBy,
    element.placeholder,
    element.alt,
    element.name,
  ];
  const text = (value) => (typeof value === "string" ? value : "").replace(/\s+/g, " ").trim().slice(0, 8192).toWellFormed();
  const submits = element.form && element.matches("input, button");
  const action = element.getAttribute("formaction") ?? element.form?.getAttribute("action") ?? "";

  // A script can make anything pay or delete, so only what plainly just leads or opens is let off.
  const leads = element.matches("a[href]:not([href=''], [href='#'], [href^='javascript:' i], [onclick], [role=button], [data-method], [data-turbo-method])");
  const opens = element.matches("[aria-expanded], [aria-haspopup], [popovertarget]") && !(submits && element.type === "submit");
  const chooses = isField || isToggle || element.matches(`option, summary, ${choices}`) || (element.localName === "label" && element.control?.type !== "submit");
  const style = getComputedStyle(element);
  const words = [element.name, element.id, label, labelledBy, element.ariaLabel, element.placeholder, element.title];
  return {
    kind: element.localName === "input" ? `${element.type} input` : element.localName,
    name: names.map(text).find(Boolean) ?? "",
    leads_to: text(String((submits ? URL.parse(action, document.baseURI) : element.href) ?? "")),
    origin: self.origin,
    commits: !element.matches("html, body") && !leads && !opens && !chooses,
    is_widget: isWidget,
    is_multiline: element.localName === "textarea" || isEditor,
    is_locked: element.matches(":disabled") || element.readOnly === true,
    complaint: element.matches(":user-invalid") ? text(element.validationMessage) : "",
    field: !isField ? null : {
      kind: element.localName === "input" ? element.type : element.localName,
      autocomplete: text(element.getAttribute("autocomplete")),
      words: words.map(text).join(" "),
      is_dotted: style.webkitTextSecurity !== "none",
      max_length: element.maxLength > 0 ? element.maxLength : null,
    },
  };
}
