// Says what an element is. It runs in a world of its own, where the page's scripts change nothing.
function () {
  const start = this.nodeType === Node.ELEMENT_NODE ? this : this.parentElement ?? this.host;
  const roles = ["button", "link", "menuitem", "tab", "checkbox", "radio", "option", "switch"];
  const widgets = ["a[href], button, input, textarea, select, option, label, summary"];
  const element = start.closest([...widgets, ...roles.map((role) => `[role=${role}]`)].join()) ?? start;
  const isField = element.matches("input, textarea, select");
  const names = [
    element.labels?.[0]?.innerText,
    element.matches("[type=submit], [type=button], [type=reset]") && element.value,
    !isField && element !== document.body && element.innerText,
    element.ariaLabel,
    element.placeholder,
    element.alt,
    element.name,
  ];
  const name = names.find((text) => typeof text === "string" && text.trim()) ?? "";
  const submits = element.form && element.matches("input, button");
  const action = element.getAttribute("formaction") ?? element.form?.getAttribute("action") ?? "";
  return {
    kind: element.localName === "input" ? `${element.type} input` : element.localName,
    name: name.replace(/\s+/g, " ").trim().slice(0, 100).toWellFormed(),
    leads_to: String((submits ? URL.parse(action, document.baseURI) : element.href) ?? "").slice(0, 200),
    is_password: element.type === "password" || /password/.test(element.autocomplete ?? ""),
    near_password: [...document.querySelectorAll("input[type=password]")].some((e) => e.checkVisibility()),
    is_multiline: element.localName === "textarea" || element.isContentEditable === true,
  };
}
