// Placing a signal or an obstacle in the pictures: a box dragged on a camera, a stop line clicked from above.
(() => {
  const { h, svg, replace, pointAlong } = drivebench;
  const { button, edits } = editor;
  const [LEAST_SIDE, STEP_M, FURTHEST_M] = [0.005, 0.5, 100];

  const pointIn = (picture, { clientX, clientY }) =>
    new DOMPoint(clientX, clientY).matrixTransform(picture.getScreenCTM().inverse());
  const share = (value, side) => Number(Math.min(Math.max(value / side, 0), 1).toFixed(3));

  /** The node that the pictures are taking a place for, if it is still selected. */
  const placed = (page) =>
    page.placing && page.selection?.id === page.placing && edits.nodeOf(page.draft.graph, page.placing);
  const place = (page, fields) =>
    page.change(({ graph }) => void Object.assign(edits.nodeOf(graph, page.placing), fields));

  editor.startPlacing = (page) => {
    page.placing = page.selection.id;
    page.viewer.setTime(0);
    page.draw();
    page.parts.placing.scrollIntoView({ block: "nearest" });
  };

  function dragBox(page, cameras, start) {
    const { picture } = cameras.main;
    if (!placed(page)) return;
    start.preventDefault();
    page.viewer.setTime(0);
    const [from, sketch, drag] = [pointIn(picture, start), svg("rect", { class: "sketch" }), new AbortController()];
    const sides = (event) => {
      const to = pointIn(picture, event);
      return [Math.min(from.x, to.x), Math.min(from.y, to.y), Math.max(from.x, to.x), Math.max(from.y, to.y)];
    };
    const on = (name, listener) => picture.addEventListener(name, listener, { signal: drag.signal });
    picture.append(sketch);
    picture.setPointerCapture(start.pointerId);
    on("pointermove", (event) => {
      const [x, y, right, bottom] = sides(event);
      for (const [name, value] of Object.entries({ x, y, width: right - x, height: bottom - y }))
        sketch.setAttribute(name, value);
    });
    on("pointerup", (event) => {
      const { width, height } = picture.viewBox.baseVal;
      const [left, top, right, bottom] = sides(event).map((value, i) => share(value, i % 2 ? height : width));
      if (Math.min(right - left, bottom - top) >= LEAST_SIDE)
        place(page, { box: { camera: cameras.large, left, top, right, bottom } });
    });
    on("lostpointercapture", () => (sketch.remove(), drag.abort()));
  }

  /** The stop line goes to the point of the ego's path that is nearest to the click. */
  function clickStopLine(page, picture, event) {
    const { x: right, y: down } = pointIn(picture, event);
    const gap = (metres) => {
      const [x, y] = pointAlong(page.data.scene.ego, metres);
      return Math.hypot(x + down, y + right);
    };
    const steps = Array.from({ length: FURTHEST_M / STEP_M + 1 }, (_, i) => i * STEP_M);
    place(page, { stop_line_m: steps.reduce((best, metres) => (gap(metres) < gap(best) ? metres : best)) });
  }

  editor.listenForPlaces = (page) => {
    const [cameras, above] = page.viewer.views;
    cameras.main.picture.addEventListener("pointerdown", (event) => dragBox(page, cameras, event));
    for (const picture of [cameras.main.picture, above.picture]) {
      picture.addEventListener("click", (event) => {
        if (!placed(page)) return;
        event.stopPropagation(); // It would select the road user under the pointer.
        if (picture === above.picture) clickStopLine(page, picture, event);
      });
    }
  };

  /** The strip above the pictures, which says what to do and what the draft does to the questions. */
  editor.drawPlacing = (page) => {
    const node = placed(page);
    page.viewer.element.classList.toggle("placing", Boolean(node));
    if (!node) return replace(page.parts.placing);
    const hasFrames = page.data.scene.cameras.some((shot) => shot.t === 0 && shot.url);
    const hasLine = Number.isFinite(node.stop_line_m);
    const text = [
      h("strong", null, `Place ${node.id}. `),
      hasFrames && (node.box ? "It has its box. " : "Drag a box around it in the large camera. "),
      hasLine ? `It stops the ego ${node.stop_line_m} m ahead. ` : "In the view from above, click where it would stop the ego. ",
      editor.questionsChange(page.impact),
    ];
    const done = button("Done", () => ((page.placing = null), page.draw()));
    editor.redraw(page.parts.placing, editor.notice("accent", text, done));
  };
})();
