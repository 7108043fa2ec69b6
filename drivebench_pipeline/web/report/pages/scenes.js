(() => {
  const { h, replace, words } = drivebench;
  const { badge, card, choice, distinct, groupBy, heading, matcher, note, paged, plural, search } =
    drivebench.parts;
  const KINDS = new Map([
    ["with_an_active_cause", (sample) => sample.n_active > 0],
    ["with_questions", (sample) => sample.n_questions > 0],
    ["selected", (sample) => sample.selected],
    ["in_use", (sample) => sample.in_use],
    ["verified", (sample) => sample.in_use && sample.verified],
  ]);

  const tile = ({ link }, sample) =>
    h(
      "a",
      { class: "card scene", href: link("sample", { scene: sample.scene_id, sample: sample.sample_id }) },
      sample.image && h("img", { loading: "lazy", src: sample.image, alt: "" }),
      h(
        "div",
        null,
        h("strong", null, sample.scene_id),
        note(
          [
            sample.sample_id,
            words(sample.nav_command),
            sample.ego_speed_mps !== null && `${sample.ego_speed_mps.toFixed(1)} m/s`,
          ]
            .filter(Boolean)
            .join(" · "),
        ),
        h(
          "p",
          { class: "row" },
          sample.n_active > 0 && badge(`${sample.n_active} active`, "bad"),
          sample.n_dormant > 0 && badge(`${sample.n_dormant} dormant`, "warn"),
          badge(sample.selected === false ? "not selected" : plural(sample.n_questions, "question")),
        ),
      ),
    );

  drivebench.page({
    id: "scenes",
    title: "Scenes",
    order: 8,
    async render(context) {
      const { params } = context;
      const { samples } = await context.load("scenes");
      const results = h("div", { class: "stack" });
      const set = (changes) => {
        context.remember({ ...changes, page: null });
        draw();
      };
      function draw() {
        const [matches, isShown] = [matcher(params.q), KINDS.get(params.show) ?? (() => true)];
        const chosen = samples.filter(
          (s) =>
            isShown(s) &&
            (!params.family || s.family === params.family) &&
            (!params.facet || s.facets.includes(params.facet)) &&
            matches(`${s.scene_id}/${s.sample_id} ${s.nav_command} ${s.family_label}`),
        );
        const gallery = (page) =>
          h(
            "div",
            { class: "gallery" },
            page.map((sample) => tile(context, sample)),
          );
        replace(
          results,
          h("h2", { role: "status" }, plural(chosen.length, "sample")),
          paged(context, chosen, 48, gallery),
        );
      }
      draw();
      const families = [
        ...groupBy(
          samples.filter((s) => s.family),
          (s) => s.family,
        ),
      ].map(([family, [s]]) => [family, `${family}: ${s.family_label}`]);
      const facets = distinct(samples.flatMap((s) => s.facets)).sort();
      const controls = h(
        "div",
        { class: "filters" },
        search(params.q, (q) => set({ q })),
        choice(
          "Show",
          [["", "All"], ...[...KINDS.keys()].map((kind) => [kind, words(kind)])],
          params.show,
          (show) => set({ show }),
        ),
        choice("Family", [["", "All"], ...families], params.family, (family) => set({ family })),
        (facets.length > 0 || Boolean(params.facet)) &&
          choice("With", [["", "Anything"], ...facets.map((f) => [f, f])], params.facet, (facet) => set({ facet })),
      );
      return [heading("Scenes"), card(null, null, controls), results];
    },
  });
})();
