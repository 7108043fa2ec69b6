// What the cameras and the bird's-eye view both draw.
(() => {
  const { svg, shorten } = drivebench;

  /** An SVG path from segments, four numbers each. Segments that meet are joined, so that dashes run on. */
  drivebench.segmentPath = (numbers) => {
    let path = "";
    for (let i = 0; i < numbers.length; i += 4) {
      const joins = i > 0 && numbers[i] === numbers[i - 2] && numbers[i + 1] === numbers[i - 1];
      path += `${joins ? "" : `M${numbers[i]} ${numbers[i + 1]}`}L${numbers[i + 2]} ${numbers[i + 3]}`;
    }
    return path;
  };

  /** Name tags above things ({id, x, y}), each lifted clear of the earlier ones and kept within `bounds`. */
  drivebench.tags = (things, size, [left, top, right, bottom], view) => {
    const placed = [];
    const height = size * 1.4;
    return things.map(({ id, x, y }) => {
      const text = shorten(id, 20);
      const width = size * (0.56 * text.length + 0.8);
      const tag = { x: Math.max(Math.min(x - width / 2, right - width), left), width };
      const isClear = (at) =>
        at >= top &&
        at + height <= bottom &&
        !placed.some((o) => Math.abs(o.y - at) < height && o.x < tag.x + width && tag.x < o.x + o.width);
      const heights = [1.2, 2.3, 3.4, -1, 4.5, -2.1, 5.6, -3.2].map((lift) => y - lift * height);
      tag.y = heights.find(isClear) ?? Math.max(Math.min(heights[0], bottom - height), top);
      placed.push(tag);
      return svg(
        "g",
        { class: `tag ${view.classOf(id)}`, "data-id": id },
        svg("line", { x1: x, y1: y, x2: tag.x + width / 2, y2: tag.y + height / 2 }),
        svg("rect", { x: tag.x, y: tag.y, width, height, rx: size * 0.3 }),
        svg("text", { x: tag.x + width / 2, y: tag.y + height * 0.73, "font-size": size }, text),
      );
    });
  };

  /** A state ([t, x, y, yaw, speed]) at any time between the first and the last; else null. */
  drivebench.stateAt = (states, t) => {
    const next = states.findIndex((state) => state[0] >= t);
    if (next < 0 || states[next][0] === t) return states[next] ?? null;
    const [from, to] = [states[next - 1], states[next]];
    if (!from) return null;
    const share = (t - from[0]) / (to[0] - from[0]);
    const turn = Math.atan2(Math.sin(to[3] - from[3]), Math.cos(to[3] - from[3]));
    const between = (i) => from[i] + share * (to[i] - from[i]);
    return [t, between(1), between(2), from[3] + share * turn, from[4]];
  };
})();
