// Draws a picker as grids of buttons. A value of several parts is asked for one part at a time.
{
  const picker = document.getElementById("picker");
  const { kind, value, min, max, options } = JSON.parse(picker.dataset.offer);
  const make = (tag, fields, ...children) => {
    const element = Object.assign(document.createElement(tag), fields);
    element.append(...children);
    return element;
  };
  const button = (text, onclick, fields) => make("button", { onclick, ...fields }, String(text));
  const grid = (columns, cells) => make("div", { style: `grid-template-columns: ${columns}` }, ...cells);
  const even = (count, cells) => grid(`repeat(${count}, 1fr)`, cells);
  const times = (count, each) => Array.from({ length: count }, (_, n) => each(n));
  const two = (number) => String(number).padStart(2, "0");
  const done = (chosen) => reply(true, [chosen]);
  const show = (...rows) => {
    picker.replaceChildren(...rows);
    picker.querySelector("[aria-pressed=true]")?.focus();
  };
  // `start` is the start of a value, and the values of one kind sort as text.
  const choice = (text, start, next, ariaLabel = null) => {
    const cut = (limit) => limit.slice(0, start.length);
    const [early, late] = [min && start < cut(min), max && start > cut(max)];
    const wraps = kind === "time" && min && max && min > max;
    const disabled = Boolean(wraps ? early && late : early || late);
    return button(text, () => next(start), { disabled, ariaLabel, ariaPressed: value.startsWith(start) || null });
  };
  const day = (year, month, number) => new Date(new Date(0).setUTCFullYear(year, month, number));
  const iso = (date) => date.toISOString().slice(0, 10);
  const words = (date, parts) => date.toLocaleDateString("en-GB", { ...parts, timeZone: "UTC" });
  const week = (date) => {
    const thursday = new Date(+date + (3 - ((date.getUTCDay() + 6) % 7)) * 864e5);
    const days = (thursday - day(thursday.getUTCFullYear(), 0, 1)) / 864e5;
    return `${iso(thursday).slice(0, 4)}-W${two(Math.floor(days / 7) + 1)}`;
  };
  const step = (text, ariaLabel, onclick) => button(text, onclick, { ariaLabel });
  const clear = () => even(2, [button("Clear", () => done("")), button("Cancel", () => reply(false))]);

  const minutes = (hour) =>
    show(make("b", {}, `Minute of ${hour.slice(-2)}:`), even(8, times(60, (n) => choice(two(n), `${hour}:${two(n)}`, done))));
  const hours = (date) =>
    show(make("b", {}, "Hour"), even(6, times(24, (n) => choice(two(n), date + two(n), minutes))), clear());
  const months = (year) => show(
    grid("30px 1fr 30px", [step("«", "Previous year", () => months(year - 1)), make("b", {}, year), step("»", "Next year", () => months(year + 1))]),
    even(3, times(12, (n) => choice(words(day(year, n, 1), { month: "short" }), iso(day(year, n, 1)).slice(0, 7), done))),
    clear(),
  );
  const days = (year, month) => {
    const first = day(year, month, 1);
    const go = (by) => () => days(year, month + by);
    const cell = (date) => choice(
      date.getUTCDate(),
      kind === "week" ? week(date) : iso(date),
      kind === "datetime-local" ? (start) => hours(`${start}T`) : done,
      words(date, { day: "numeric", month: "long", year: "numeric" }),
    );
    show(
      grid("26px 26px 1fr 26px 26px", [
        step("«", "Previous year", go(-12)), step("‹", "Previous month", go(-1)),
        make("b", {}, words(first, { month: "long", year: "numeric" })),
        step("›", "Next month", go(1)), step("»", "Next year", go(12)),
      ]),
      even(7, [..."SMTWTFS"].map((letter) => make("span", { style: "line-height: 30px" }, letter))),
      even(7, [
        ...times(first.getUTCDay(), () => make("span")),
        ...times(day(year, month + 1, 0).getUTCDate(), (n) => cell(day(year, month, n + 1))),
      ]),
      clear(),
    );
  };
  const colours = () => {
    const pen = make("canvas").getContext("2d");
    const swatch = (n) => {
      pen.fillStyle = n < 8 ? `hsl(0 0% ${(n * 100) / 7}%)` : `hsl(${[0, 30, 60, 120, 180, 240, 270, 300][n % 8]} 100% ${12.5 * (1 + Math.floor(n / 8))}%)`;
      const colour = pen.fillStyle;
      return button("", () => done(colour), { ariaLabel: colour, style: `background: ${colour}` });
    };
    const field = make("input", { value, ariaLabel: "Colour, as #rrggbb" });
    field.onkeydown = (event) => { if (event.key === "Enter") done(field.value) };
    show(even(8, times(56, swatch)), even(2, [field, button("OK", () => done(field.value))]));
    field.select();
  };
  const list = () => {
    const row = (option) => button(option.label, () => done(option.value), { disabled: option.disabled, ariaPressed: option.value === value || null });
    show(make("div", { className: "list" }, ...options.map(row)));
  };

  onkeydown = (event) => {
    const rows = kind === "list" ? 1 : 7;
    const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -rows, ArrowDown: rows }[event.key];
    const buttons = [...picker.querySelectorAll("button:enabled")];
    const at = buttons.indexOf(document.activeElement);
    if (by && kind !== "color") buttons[at < 0 ? 0 : at + by]?.focus();
    if (event.key === "Enter" && document.activeElement === document.body) reply(false);
  };
  const today = iso(new Date());
  const nearest = value || (min && min > today && min) || (max && max < today && max) || today;
  const [year, second] = nearest.split(/-W?|T/).map(Number);
  const month = nearest.includes("W") ? day(year, 0, second * 7 - 3).getUTCMonth() : second - 1;
  const begin = { list, color: colours, time: () => hours(""), month: () => months(year) }[kind];
  begin ? begin() : days(year, month);
}
