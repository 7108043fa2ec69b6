// One camera large and the others small, with boxes and paths laid over them.
(() => {
  const { h, svg, replace, segmentPath, tags, words } = drivebench;
  const nameOf = (camera) => words(camera.replace(/^cam_/, ""));
  const areaOf = (box) => (box ? (box.rect[2] - box.rect[0]) * (box.rect[3] - box.rect[1]) : 0);

  /** The T=0 shots that show this road user, the one that shows most of it first. */
  drivebench.shotsOf = (shots, id) => {
    const area = (shot) => areaOf(shot.boxes?.find((box) => box.id === id));
    return shots.filter((shot) => shot.t === 0 && area(shot) > 0).sort((one, other) => area(other) - area(one));
  };

  drivebench.Cameras = class {
    constructor(scene, redraw) {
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
      const showing = drivebench.shotsOf(this.shots, id);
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
      const boxes = [...(shot.boxes ?? []), ...drawn].sort((a, b) => areaOf(b) - areaOf(a));
      const steps = new Map(shot.paths ?? []);
      const named = boxes.filter(({ id }) => isMain && view.isNamed(id));
      replace(
        frame.marks,
        view.paths.map(({ index, kind }) =>
          svg("path", { class: `path ${kind}`, d: segmentPath(steps.get(index) ?? []) }),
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
