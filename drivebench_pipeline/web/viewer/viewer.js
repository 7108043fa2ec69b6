// The scene viewer: cameras, bird's-eye view and graph, which all follow one time, pointer and selection.
(() => {
  const { h, replace, Cameras, BirdsEye, drawGraph, rolesOf, describe } = drivebench;
  const STEP_S = 0.5;
  const HINT = ["Point at a node or a box", "It is highlighted in every picture. Click it to keep it so."];
  const keyOf = (choice) => choice && `${choice.kind}:${choice.id ?? choice.index}`;

  drivebench.timeText = (t) => (t === 0 ? "T = 0" : `${t < 0 ? "−" : "+"}${Math.abs(t).toFixed(1)} s`);

  /** The ids of what a question is about, the marked ones first. */
  drivebench.subjectsOf = ({ marks = [], referenced_elements = [] }) =>
    [...marks.map((mark) => mark.element), ...referenced_elements].filter((id) => id !== "ego");

  drivebench.boxName = (tag) => (tag.length === 1 ? `Box ${tag}` : `The ${tag} box`);

  drivebench.SceneViewer = class {
    constructor(scene, { graph = null, onSelect = () => {} } = {}) {
      Object.assign(this, {
        scene,
        onSelect,
        t: 0,
        selected: null,
        pointed: null,
        question: null,
        playing: false,
      });
      this.views = [new Cameras(scene, () => this.draw()), new BirdsEye(scene, () => this.draw())];
      this.drawing = h("div", { class: "drawing" });
      this.detail = h("div", { class: "detail", "aria-live": "polite" });
      this.progress = h("div", { class: "progress" });
      this.keys = h("div", { class: "keys" });
      const point = (event) => {
        if (event.type === "focusin" && event.target === this.element) return;
        this.pointedBy = event.type;
        this.point(this.choiceAt(event.target));
      };
      // A click elsewhere moves the focus too, and would be lost if its target were redrawn under it.
      const onfocusout = () => this.pointedBy === "focusin" && this.point(null);
      this.element = h(
        "section",
        {
          class: "viewer",
          "aria-label": "Scene viewer",
          tabindex: -1, // A click on a box then brings the focus here, so that Escape lets it go.
          onpointermove: point,
          onfocusin: point,
          onpointerleave: () => this.point(null),
          onfocusout,
          onclick: (event) => this.choose(event.target),
          onkeydown: (event) => this.press(event),
        },
        h(
          "div",
          { class: `panes ${this.views[0].element ? "" : "without-cameras"}` },
          h(
            "div",
            { class: "stage" },
            this.views.map((view) => view.element),
            this.scrubber(),
          ),
          h(
            "div",
            { class: "graph" },
            h("div", { class: "inside" }, this.drawing, this.detail, this.progress),
          ),
        ),
        this.keys,
      );
      this.setGraph(graph);
    }

    scrubber() {
      const times = this.scene.ego.states.map(([t]) => t);
      [this.first, this.last] = [times[0], times.at(-1)];
      const oninput = () => this.setTime(Number(this.slider.value));
      this.slider = h("input", {
        type: "range",
        min: this.first,
        max: this.last,
        step: STEP_S,
        "aria-label": "Time",
        oninput,
      });
      this.playButton = h("button", { type: "button", onclick: () => this.play() });
      this.clock = h("span", { class: "clock" });
      const now = `${(100 * -this.first) / (this.last - this.first || 1)}%`;
      return h(
        "div",
        { class: "scrubber", style: { "--now": now } },
        this.playButton,
        this.slider,
        this.clock,
      );
    }

    setGraph(graph) {
      const focused = this.drawing.contains(document.activeElement) && document.activeElement.dataset.key;
      [this.graph, this.roles, this.pointed] = [graph, rolesOf(graph), null];
      replace(this.drawing, drawGraph(graph, this.roles));
      this.controls = [...this.drawing.querySelectorAll("[data-key]")];
      this.controls.find((control) => control.dataset.key === focused)?.focus();
      this.draw();
    }

    /** {kind: "node" | "distractor" | "agent", id}, {kind: "ego_edge" | "node_edge", index}, or null. */
    select(choice) {
      if (choice && keyOf(choice) !== keyOf(this.selected)) this.views[0].turnTo(this.idsOf(choice)[0]);
      this.selected = choice;
      this.draw();
    }

    /** {elements, targets, paths: [{key, kind, label}]}, or null. */
    showQuestion(question) {
      const subject = question?.elements?.[0];
      if (subject !== this.question?.elements?.[0]) this.views[0].turnTo(subject);
      this.question = question;
      this.draw();
    }

    setTime(t) {
      [this.t, this.playing] = [t, false];
      this.draw();
    }

    play() {
      if (this.playing) return this.setTime(Math.round(this.t / STEP_S) * STEP_S);
      const [from, started] = [this.t === 0 || this.t >= this.last ? this.first : this.t, performance.now()];
      this.playing = started;
      const step = () => {
        if (this.playing !== started) return;
        this.t = Math.min(from + (performance.now() - started) / 1000, this.last);
        if (this.t >= this.last || !this.element.isConnected) return this.setTime(this.t);
        this.draw();
        requestAnimationFrame(step);
      };
      step();
    }

    choiceAt(target) {
      const { key, id } = target.closest("[data-id]")?.dataset ?? {};
      if (id === undefined || target.closest(".strip")) return null;
      const [kind, index] = key?.split(":") ?? [];
      if (kind?.endsWith("_edge")) return { kind, index: Number(index) };
      const role = this.roles.get(id);
      return { kind: kind ?? (role === "distractor" ? role : role ? "node" : "agent"), id };
    }

    point(choice) {
      if (keyOf(choice) === keyOf(this.pointed)) return;
      this.pointed = choice;
      this.draw();
    }

    choose(target) {
      const choice = this.choiceAt(target);
      if (!choice) return;
      this.select(keyOf(choice) === keyOf(this.selected) ? null : choice);
      this.onSelect(this.selected);
    }

    press(event) {
      if ((event.key === "Enter" || event.key === " ") && event.target.dataset.key) {
        event.preventDefault();
        this.choose(event.target);
      } else if (event.key === "Escape" && this.selected) {
        this.pointed = null;
        this.select(null);
        this.onSelect(null);
      }
    }

    idsOf(choice) {
      if (!choice?.kind.endsWith("_edge")) return choice ? [choice.id] : [];
      const link = (choice.kind === "ego_edge" ? this.graph?.ego_edges : this.graph?.inter_node_edges)?.[
        choice.index
      ];
      return link ? [link.source, link.target] : [];
    }

    /** The logged path comes first. It ends when the next one does, so that their lengths compare. */
    withLogged(paths) {
      const found = (path) => {
        const listed = this.scene.paths.find(([key]) => key === path.key);
        return listed ? [{ ...path, points: listed[1] }] : [];
      };
      const others = paths.flatMap(found);
      const keys = [`logged/${others[0]?.points.at(-1)?.[0]}`, "logged"];
      return [keys.flatMap((key) => found({ key, kind: "logged", label: "logged path" }))[0], ...others];
    }

    draw() {
      const { targets = [], elements = [], paths = [] } = this.question ?? {};
      const lit = new Set([...this.idsOf(this.pointed), ...this.idsOf(this.selected)]);
      const shown = this.withLogged(paths);
      const view = {
        t: this.t,
        paths: shown,
        stopLines: (this.graph?.nodes ?? []).filter((node) => Number.isFinite(node.stop_line_m)),
        boxed: (this.graph?.nodes ?? []).filter((node) => node.box),
        classOf: (id) =>
          [this.roles.get(id) ?? "unnamed", lit.has(id) && "lit", targets.includes(id) && "target"]
            .filter(Boolean)
            .join(" "),
        isNamed: (id) =>
          lit.has(id) ||
          elements.includes(id) ||
          targets.slice(0, 3).includes(id) ||
          (this.roles.get(id) ?? "distractor") !== "distractor",
      };
      for (const part of this.views) part.draw(view);
      for (const control of this.controls) {
        const { key, id } = control.dataset;
        const isEdge = key.includes("_edge:");
        control.classList.toggle("lit", isEdge ? key === keyOf(this.pointed) : lit.has(id));
        control.classList.toggle("target", !isEdge && targets.includes(id));
        control.setAttribute("aria-pressed", key === keyOf(this.selected));
      }
      replace(this.progress, drivebench.drawProgress(shown, this.t));
      this.drawWords(shown, targets);
    }

    drawWords(paths, targets) {
      const choice = this.pointed ?? this.selected;
      const [heading, text] = (choice && describe(this.graph, this.scene, choice)) || HINT;
      if (this.detail.textContent !== heading + text)
        replace(this.detail, h("strong", null, heading), h("span", null, text));
      this.slider.value = this.t;
      this.clock.textContent = drivebench.timeText(this.t);
      this.slider.setAttribute("aria-valuetext", this.clock.textContent);
      this.playButton.textContent = this.playing ? "Pause" : "Play";
      const key = (kind, label) => h("span", { class: `key ${kind}` }, label);
      replace(
        this.keys,
        ["active", "dormant", "indirect", "distractor"].map((role) => key(role, role)),
        this.graph?.inter_node_edges.some((link) => link.relation === "CONFOUNDED_BY") &&
          key("indirect confounded", "hidden common cause"),
        targets.length > 0 && key("target", "intervened on"),
        paths.map(({ kind, label }) => key(`on-dark ${kind}`, drivebench.shorten(label, 40))),
      );
    }
  };
})();
