// Distance driven against time. Most interventions change only the pace, which paths on the ground hide.
(() => {
  const { svg } = drivebench;
  const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 112, 44, 388, 10, 92];

  /** Points ([t, x, y, …]) as [t, metres along them]. */
  drivebench.distances = (points) => {
    let metres = 0;
    return points.map(([t, x, y], i) => [
      t,
      (metres += i && Math.hypot(x - points[i - 1][1], y - points[i - 1][2])),
    ]);
  };

  /** The first path is the logged one. Null if there is no other. */
  drivebench.drawProgress = (paths, now) => {
    const others = paths.slice(1).flatMap(({ points }) => points.map(([t]) => t));
    const [start, end] = [Math.min(...others), Math.max(...others)];
    if (!(start < end)) return null;
    const curves = paths.map(({ kind, points }) => [
      kind,
      drivebench.distances(points.filter(([t]) => t >= start && t <= end)),
    ]);
    const most = 5 * Math.ceil(Math.max(1, ...curves.map(([, curve]) => curve.at(-1)?.[1] ?? 0)) / 5);
    const x = (t) => LEFT + ((RIGHT - LEFT) * (t - start)) / (end - start);
    const y = (metres) => BOTTOM - ((BOTTOM - TOP) * metres) / most;
    const text = (content, atX, atY, anchor) =>
      svg("text", { x: atX, y: atY, "text-anchor": anchor }, content);
    return svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Distance driven on each path" },
      svg("path", { class: "axes", d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
      now >= start && now <= end && svg("path", { class: "now", d: `M${x(now)} ${TOP}V${BOTTOM}` }),
      text(`${most} m`, LEFT - 6, TOP + 8, "end"),
      text("0", LEFT - 6, BOTTOM, "end"),
      text(drivebench.timeText(start), LEFT, HEIGHT - 6, "start"),
      text("distance driven", (LEFT + RIGHT) / 2, HEIGHT - 6, "middle"),
      text(drivebench.timeText(end), RIGHT, HEIGHT - 6, "end"),
      curves.map(([kind, curve]) =>
        svg("polyline", {
          class: `path ${kind}`,
          points: curve.map(([t, m]) => `${x(t)},${y(m)}`).join(" "),
        }),
      ),
    );
  };
})();
