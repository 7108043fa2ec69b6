// One camera large and the others small, with boxes and paths laid over them.
(() => {
  const { h, svg, replace, segmentPath, tags, words } = drivebench;
  const nameOf = (camera) => words(camera.replace(/^cam_/, ""));
  const areaOf = (box) => (box ? (box.rect[2] - box.rect[0]) * (box.rect[3] - box.rect[1]) : 0);

  const [NEAREST_M, SMALLEST_PX] = [0.2, 3];
  const EDGES = [0, 1, 2, 3].flatMap((i) => [[i, (i + 1) % 4], [i + 4, ((i + 1) % 4) + 4], [i, i + 4]]);

  /** What a shot holds of these segments in space, as four pixel coordinates each. Python's `in_view` does the same. */
  function inView(segments, { matrix, size }) {
    if (!matrix) return [];
    const seen = ([x, y, z]) => matrix.map((row) => row[0] * x + row[1] * y + row[2] * z + row[3]);
    const margins = ([u, v, depth]) => [u, size[0] * depth - u, v, size[1] * depth - v, depth - NEAREST_M];
    return segments.flatMap((segment) => {
      const [start, end] = segment.map(seen);
      const [from, to] = [margins(start), margins(end)];
      const crossings = (outside) => from.map((one, i) => one / (one - to[i])).filter((_, i) => outside[i] < 0);
      const [first, last] = [Math.max(0, ...crossings(from)), Math.min(1, ...crossings(to))];
      if (first >= last || from.some((one, i) => one < 0 && to[i] < 0)) return [];
      return [first, last].flatMap((share) => {
        const [u, v, depth] = start.map((value, i) => value + share * (end[i] - value));
        return [Math.round(u / depth), Math.round(v / depth)];
      });
    });
  }

  /** The road users' boxes that a shot shows, projected when first asked for. */
  drivebench.boxesIn = (scene, shot) =>
    (shot.boxes ??= scene.solids.flatMap(({ id, t, corners }) => {
      const edges = t === shot.t ? inView(EDGES.map((ends) => ends.map((end) => corners[end])), shot) : [];
      const [xs, ys] = [0, 1].map((axis) => edges.filter((_, i) => i % 2 === axis));
      const rect = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
      return Math.min(rect[2] - rect[0], rect[3] - rect[1]) >= SMALLEST_PX ? [{ id, rect, edges }] : [];
    }));

  /** What a shot shows of a path on the ground, from the shot's time on. */
  drivebench.pathIn = (scene, shot, points) => {
    const ahead = points.filter(([t]) => t >= shot.t).map(([, x, y]) => [x, y, scene.ground_z]);
    return inView(ahead.slice(1).map((end, i) => [ahead[i], end]), shot);
  };

  /** The T=0 shots that show this road user, the one that shows most of it first. */
  drivebench.shotsOf = (scene, id) => {
    const area = (shot) => areaOf(drivebench.boxesIn(scene, shot).find((box) => box.id === id));
    return scene.cameras.filter((shot) => shot.t === 0 && area(shot) > 0).sort((one, other) => area(other) - area(one));
  };

  drivebench.Cameras = class {
    constructor(scene, redraw) {
      this.scene = scene;
      this.shots = scene.cameras;
      const names = [...new Set(this.shots.map((shot) => shot.camera))];
      this.large = names.includes("cam_front") ? "cam_front" : names[0];
      this.main = this.frame("div", { class: "frame main" });
      this.small = names.map((name) => {
        const onclick = () => {
          this.large = name;
          redraw();
        };
        const label = `Show the ${nameOf(name)} camera`;
        return {
          name,
          ...this.frame("button", { class: "frame", type: "button", "aria-label": label, onclick }),
        };
      });
      const strip = h(
        "div",
        { class: "strip" },
        this.small.map((frame) => frame.element),
      );
      this.element = names.length ? h("div", { class: "cameras" }, this.main.element, strip) : null;
    }

    frame(tag, attributes) {
      const [image, marks, caption] = [svg("image"), svg("g"), h("span", { class: "caption" })];
      const backdrop = svg("rect", { class: "backdrop" });
      const picture = svg("svg", { role: "img" }, backdrop, image, marks);
      return { element: h(tag, attributes, picture, caption), picture, backdrop, image, marks, caption };
    }

    /** Enlarge the camera that shows most of this road user, unless the large one shows it. */
    turnTo(id) {
      const showing = drivebench.shotsOf(this.scene, id);
      if (showing.length && !showing.some((shot) => shot.camera === this.large)) this.large = showing[0].camera;
    }

    draw(view) {
      if (!this.element) return;
      this.drawFrame(this.main, this.large, view);
      for (const frame of this.small) {
        frame.element.setAttribute("aria-pressed", frame.name === this.large);
        this.drawFrame(frame, frame.name, view);
      }
    }

    drawFrame(frame, name, view) {
      const isMain = frame === this.main;
      const own = this.shots.filter((shot) => shot.camera === name);
      const shot = own.findLast((shot) => shot.t <= view.t + 0.25) ?? own[0];
      const [width, height] = shot.size ?? own.find((other) => other.size)?.size ?? [1600, 900];
      const isHeld = Math.abs(view.t - shot.t) > 0.25;
      frame.picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
      frame.picture.setAttribute("aria-label", `The ${nameOf(name)} camera`);
      for (const part of [frame.backdrop, frame.image]) {
        part.setAttribute("width", width);
        part.setAttribute("height", height);
      }
      if (!shot.url) frame.image.removeAttribute("href");
      else if (frame.image.getAttribute("href") !== shot.url) frame.image.setAttribute("href", shot.url);
      frame.element.classList.toggle("held", isHeld);
      const notes = [
        isHeld && `frame at ${drivebench.timeText(shot.t)}`,
        !shot.url && "no image",
        !shot.size && "no pose for boxes",
      ];
      frame.caption.textContent = [nameOf(name), ...(isMain ? notes : [])].filter(Boolean).join(" · ");

      const drawn = view.boxed
        .filter(({ box }) => box.camera === name && shot.t === 0)
        .map(({ id, box }) => {
          const [x, y, right, bottom] = [box.left * width, box.top * height, box.right * width, box.bottom * height];
          const edges = [x, y, right, y, right, y, right, bottom, right, bottom, x, bottom, x, bottom, x, y];
          return { id, rect: [x, y, right, bottom], edges };
        });
      const boxes = [...drivebench.boxesIn(this.scene, shot), ...drawn].sort((a, b) => areaOf(b) - areaOf(a));
      const named = boxes.filter(({ id }) => isMain && view.isNamed(id));
      replace(
        frame.marks,
        view.paths.map(({ points, kind }) =>
          svg("path", { class: `path ${kind}`, d: segmentPath(drivebench.pathIn(this.scene, shot, points)) }),
        ),
        boxes.map(({ id, rect: [x, y, right, bottom], edges }) =>
          svg(
            "g",
            { class: `thing ${view.classOf(id)}`, "data-id": id },
            svg("rect", { x, y, width: right - x, height: bottom - y }),
            svg("path", { d: segmentPath(edges) }),
          ),
        ),
        tags(
          named.map(({ id, rect }) => ({ id, x: (rect[0] + rect[2]) / 2, y: rect[1] })),
          Math.max(width / 40, height / 22),
          [0, 0, width, height],
          view,
        ),
      );
    }
  };
})();
