// A solver for each task. It may read the page, and changes it only by the actions that it yields.
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const one = (selector) => all(`#area :is(${selector})`)[0];
  const named = (selector, text) => all(selector).find((e) => e.textContent.trim() === text);
  const query = () => document.getElementById("query").innerText;
  const quoted = () => [...query().matchAll(/"([^"]*)"/g)].map((match) => match[1]);
  const centre = (element) => {
    const box = element.getClientRects()[0];
    return { x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2) };
  };
  const click = (element, ...keys) => ({ type: "click", button: "left", ...centre(element), keys });
  const hover = (element) => ({ type: "move", ...centre(element) });
  const press = (...keys) => ({ type: "keypress", keys });
  const scroll = (element, by) => ({ type: "scroll", ...centre(element), scroll_x: 0, scroll_y: by });
  const drag = (...path) => ({ type: "drag", path });
  const submit = () => click(one("#subbtn, button.secondary-action"));
  function* fill(element, text) {
    yield click(element);
    yield { type: "type", text };
  }
  function* tick(names) {
    for (const name of names) yield click(named("#area label", name).querySelector("input"));
    yield submit();
  }
  function* enter(text) {
    yield* fill(one("input"), text);
    yield submit();
  }

  return {
    *"click-test"() { yield click(one("button")); },
    *"click-button"() { yield click(named("#area button", quoted()[0])); },
    *"click-link"() { yield click(named(".alink", quoted()[0])); },
    *"click-dialog"() { yield click(all(".ui-dialog-titlebar-close")[0]); },
    *"click-tab"() { yield click(named("#area a", query().match(/Tab #\d/)[0])); },
    *"click-collapsible"() { yield click(one("h3")); yield submit(); },
    *"click-option"() { yield* tick([query().match(/Select (.*) and/)[1]]); },
    *"click-checkboxes"() {
      yield* tick(query().match(/Select (.*) and/)[1].split(", ").filter((name) => name !== "nothing"));
    },
    *"focus-text"() { yield click(one("input")); },
    *"enter-text"() { yield* enter(quoted()[0]); },
    *"enter-text-dynamic"() { yield* enter(quoted()[0]); },
    *"enter-password"() { yield* enter(`${quoted()[0]}\t${quoted()[0]}`); },
    *"login-user"() { yield* enter(quoted().join("\t")); },
    *"copy-paste"() {
      yield click(one("textarea"));
      yield press("CTRL", "A");
      yield press("CTRL", "C");
      yield click(one("input"));
      yield press("CTRL", "V");
      yield submit();
    },
    *"use-slider"() {
      const gap = () => Number(query().match(/-?\d+/)[0]) - Number(one("#val").innerText);
      yield click(one(".ui-slider-handle"));
      while (gap()) yield press(Math.abs(gap()) > 40 ? (gap() > 0 ? "PAGEUP" : "PAGEDOWN") : gap() > 0 ? "ARROWRIGHT" : "ARROWLEFT");
      yield submit();
    },
    *"use-spinner"() {
      yield click(one("input"));
      const gap = () => Number(query().match(/-?\d+/)[0]) - Number(one("input").value);
      while (gap()) yield click(one(gap() > 0 ? ".ui-spinner-up" : ".ui-spinner-down"));
      yield submit();
    },
    *"choose-list"() {
      yield click(one("select"));
      yield click(named("option", query().match(/Select (.*) from/)[1]));
      yield click(one("button"));
    },
    *"click-scroll-list"() {
      for (const name of query().match(/Select (.*) from/)[1].split(", ")) {
        yield scroll(one("select"), centre(named("option", name)).y - centre(one("select")).y);
        yield click(named("option", name), "CTRL");
      }
      yield click(one("button"));
    },
    *"scroll-text-2"() {
      yield scroll(one("textarea"), query().includes("bottom") ? 2000 : -2000);
      yield submit();
    },
    *"click-menu"() {
      const path = query().replace("Select ", "").split(">");
      const item = (name) => all(".ui-menu-item-wrapper").find((e) => e.innerText.trim() === name && e.offsetParent);
      for (const name of path.slice(0, -1)) {
        yield hover(item(name));
        yield { type: "wait" };
      }
      yield click(item(path.at(-1)));
    },
    *"drag-box"() {
      yield drag(centre(one("#draggableSmall")), centre(one("#draggableLarge")));
      yield submit();
    },
    *"highlight-text"() {
      const box = one("#randomText").getBoundingClientRect();
      yield drag({ x: box.left + 1, y: box.top + 2 }, { x: box.right - 1, y: box.bottom - 2 });
      yield submit();
    },
  };
})()
