// Small charts. Whatever stands for questions is a link to them.
drivebench.charts = (() => {
  const { h, svg, shorten } = drivebench;
  const LEGEND_ROW = 19;
  const share = (value) => `${100 * value}%`;

  /** Round ticks that enclose the values. */
  function ticksFor(values) {
    const known = values.filter(Number.isFinite);
    const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
    const span = high - low || Math.abs(high) || 1;
    const power = 10 ** Math.floor(Math.log10(span / 4));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => span / size <= 5);
    const first = Math.floor(low / step + 1e-9);
    const n = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
    return Array.from({ length: n + 1 }, (_, i) => Number(((first + i) * step).toPrecision(8)));
  }
  /** Equal values get an axis from zero, and not one that runs on past 100 %. */
  const spread = (values) => (new Set(values).size === 1 ? [0, ...values] : values);
  const scale = (ticks) => (value) => (value - ticks[0]) / (ticks.at(-1) - ticks[0]);

  /** An axis for a column's head, and a function that draws a value with its interval on that axis. */
  function intervals(values, format, reference) {
    const ticks = ticksFor([...values, reference]);
    const at = (value) => share(scale(ticks)(value));
    const axis = h(
      "div",
      { class: "axis" },
      ticks.map((tick) => h("span", { style: { left: at(tick) } }, format(tick))),
    );
    const draw = (value, low, high, tone = "") =>
      h(
        "div",
        { class: `interval ${tone}`, "aria-hidden": true },
        Number.isFinite(reference) && h("i", { class: "reference", style: { left: at(reference) } }),
        low !== null &&
          h("i", { class: "range", style: { left: at(low), right: `calc(100% - ${at(high)})` } }),
        value !== null && h("i", { class: "dot", style: { left: at(value) } }),
      );
    return { axis, draw };
  }

  /** A cell coloured by a strength from −1 to 1. */
  function heat(strength, href, text, title) {
    const style = { "--strength": share(0.55 * Math.min(Math.abs(strength || 0), 1)) };
    return h(
      "td",
      { class: `heat ${strength < 0 ? "below" : "above"}`, style },
      h("a", { href, title }, text),
    );
  }

  /** Rows of {label, n, text, href, title}. */
  function bars(rows) {
    const most = Math.max(...rows.map(({ n }) => n), 1);
    return h(
      "div",
      { class: "bars" },
      rows.map(({ label, n, text, href, title }) =>
        h(
          "a",
          { href, title },
          h("span", null, label),
          h("span", null, h("i", { style: { width: share(n / most) } })),
          h("span", { class: "number" }, text ?? n.toLocaleString("en-US")),
        ),
      ),
    );
  }

  /** One bar of parts: {label, n, colour, href, title}. */
  const stacked = (parts) =>
    h(
      "div",
      { class: "stacked" },
      parts
        .filter(({ n }) => n)
        .map(({ label, n, colour, href, title }) =>
          h(
            "a",
            { href, title, "aria-label": title, class: `series-${colour}`, style: { flex: `${n} 1 0` } },
            label,
          ),
        ),
    );

  /**
   * Points of {x, y, href, title, label, classes}, perhaps with an interval from `low` to `high` and a line `from`
   * another {x, y}. An axis is [title, format, ticks?]; without them it is a map. A legend has rows of [name, classes].
   */
  function scatter(points, description, xAxis, yAxis, legend = []) {
    const [width, height, left, right, top, bottom] = xAxis
      ? [520, 320, 58, 496, 14, 276]
      : [520, 360, 14, 506, 14, 346];
    const ticks = (values) => (xAxis ? ticksFor(spread(values.filter(Number.isFinite))) : [0, 1]);
    const xTicks = xAxis?.[2] ?? ticks(points.map((point) => point.x));
    const yTicks = ticks(points.flatMap((point) => [point.y, point.low, point.high]));
    const x = (value) => left + (right - left) * scale(xTicks)(value);
    const y = (value) => bottom - (bottom - top) * scale(yTicks)(value);
    const taken = points
      .filter((p) => p.label)
      .map((p) => ({ from: x(p.x) - 6, to: x(p.x) + 6, at: y(p.y) }));
    const label = (point) => {
      const text = shorten(point.label, 22);
      const length = text.length * 6;
      const places = [0, -13, 13, -26, 26, -39, 39].flatMap((lift) =>
        [1, -1].map((side) => {
          const near = x(point.x) + side * (9 + Math.abs(lift) / 2);
          const far = near + side * length;
          return { near, side, from: Math.min(near, far), to: Math.max(near, far), at: y(point.y) + lift };
        }),
      );
      const meets = (one) => (other) =>
        Math.abs(one.at - other.at) < 11 && one.from < other.to && other.from < one.to;
      const place = places.find(
        (p) => p.from > left && p.to < width && p.at > 6 && p.at <= bottom && !taken.some(meets(p)),
      );
      if (!place) return null;
      taken.push(place);
      return [
        svg("line", { x1: x(point.x), y1: y(point.y), x2: place.near - 2 * place.side, y2: place.at }),
        svg(
          "text",
          { class: "name", x: place.near, y: place.at + 4, "text-anchor": place.side > 0 ? "start" : "end" },
          text,
        ),
      ];
    };
    const dot = (point) =>
      svg(
        "a",
        { href: point.href, class: point.classes, tabindex: point.label ? null : -1 },
        svg("title", null, point.title),
        svg("circle", { cx: x(point.x), cy: y(point.y), r: points.length > 200 ? 3 : 5.5 }),
        point.label && label(point),
      );
    const line = (classes, from, to) =>
      svg("line", { class: classes, x1: x(from.x), y1: y(from.y), x2: x(to.x), y2: y(to.y) });
    const lines = (point) => [
      Number.isFinite(point.low) && line(`range ${point.classes}`, { ...point, y: point.low }, { ...point, y: point.high }),
      point.from && line(`join ${point.classes}`, point.from, point),
    ];
    const key = ([name, classes], i) => [
      svg("circle", { class: classes, cx: 12, cy: height + 10 + LEGEND_ROW * i, r: 5 }),
      svg("text", { x: 24, y: height + 14 + LEGEND_ROW * i }, shorten(name, 60)),
    ];
    const text = (content, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, content);
    return svg(
      "svg",
      {
        class: xAxis ? "scatter" : "scatter map",
        viewBox: `0 0 ${width} ${height + LEGEND_ROW * legend.length}`,
        role: "group",
        "aria-label": description,
      },
      xAxis && [
        xTicks.map((tick) => [
          svg("path", { d: `M${x(tick)} ${top}V${bottom}` }),
          text(xAxis[1](tick), { x: x(tick), y: bottom + 18 }),
        ]),
        yTicks.map((tick) => [
          svg("path", { d: `M${left} ${y(tick)}H${right}` }),
          text(yAxis[1](tick), { x: left - 9, y: y(tick) + 4, "text-anchor": "end" }),
        ]),
        text(xAxis[0], { x: (left + right) / 2, y: height - 5 }),
        text(yAxis[0], { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }),
      ],
      points.map(lines),
      points.map(dot),
      legend.map(key),
    );
  }

  return { intervals, heat, bars, stacked, scatter };
})();
