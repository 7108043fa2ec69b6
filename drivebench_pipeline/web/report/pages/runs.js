// Closed-loop runs one by one.
(() => {
  const { h, replace, words } = drivebench;
  const { a, badge, card, choice, distinct, heading, naturally, note, paged, plural, table } =
    drivebench.parts;
  const TONES = { success: "good", completed: "", failed: "warn" };
  const isAbsent = (run) => ["missing", "invalid"].includes(run.outcome);
  const holding = (flags) => Object.keys(flags).filter((flag) => flags[flag]);
  /** By URL parameter: the filter's label, and the values under which a run is found. */
  const FILTERS = Object.entries({
    driver: ["Source", (run) => [run.source]],
    scenario_type: ["Scenario type", (run) => [run.scenario_type]],
    outcome: ["Outcome", (run) => [run.outcome]],
    cause: [
      "Cause",
      (run) => [
        ...run.events.map((event) => event.kind),
        run.unfinished_because && `unfinished: ${run.unfinished_because}`,
        ...holding({ missing: isAbsent(run), "stored score": run.scores_disagree }),
      ],
    ],
    flag: [
      "To check",
      (run) =>
        holding({
          missing: isAbsent(run),
          crashed: run.outcome === "crashed",
          duplicate: run.n_duplicates,
          disagreeing: run.scores_disagree,
        }),
    ],
  });

  const lowest = (column) => (x, y) => (x[column] ?? Infinity) - (y[column] ?? Infinity);
  const ORDERS = new Map([
    ["", ["Lowest score", lowest("driving_score")]],
    ["completion", ["Lowest completion", lowest("completion_percent")]],
    ["penalty", ["Heaviest penalty", lowest("penalty")]],
    ["infractions", ["Most infractions", (x, y) => y.events.length - x.events.length]],
    ["route", ["Route", () => 0]],
  ]);

  const event = ({ kind, object_type, points_lost }) =>
    h(
      "div",
      null,
      words(kind),
      points_lost > 0 && ` (−${points_lost.toFixed(1)})`,
      object_type && note(object_type),
    );

  const cells = (run) => [
    [
      h("strong", null, run.route_id),
      " ",
      h("span", { class: "model" }, h("span", null, run.scenario_type)),
      note(
        [
          run.source,
          run.policy !== run.source && run.policy,
          run.style,
          run.target_driver,
          run.trial && `repetition ${run.trial}`,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    ],
    [
      badge(run.outcome, TONES[run.outcome] ?? "bad"),
      run.unfinished_because && note(drivebench.causeName(run.unfinished_because)),
      run.n_duplicates > 0 && note(`${plural(run.n_duplicates, "duplicate")} set aside`),
    ],
    [
      run.driving_score.toFixed(2),
      run.scores_disagree && note(`its events give penalty ${run.recomputed_penalty.toFixed(2)}`),
    ],
    isAbsent(run) ? "–" : `${run.completion_percent.toFixed(1)}\u202f%`,
    run.penalty?.toFixed(2) ?? "–",
    run.events.length ? run.events.map(event) : "–",
  ];
  const COLUMNS = [
    "Route",
    "Outcome",
    ["Score", "number"],
    ["Completion", "number"],
    ["Penalty", "number"],
    "Infractions",
  ];

  drivebench.page({
    id: "runs",
    title: "Runs",
    under: "routes",
    section: "routes",
    render(context) {
      const { data, params, link } = context;
      const { runs } = data;
      const list = h("div", { class: "stack" });
      const show = () => {
        const found = runs.filter((run) =>
          FILTERS.every(([key, [, of]]) => !params[key] || of(run).includes(params[key])),
        );
        const compare = (ORDERS.get(params.sort) ?? ORDERS.get(""))[1];
        found.sort((x, y) => compare(x, y) || naturally(x.route_id, y.route_id));
        replace(
          list,
          h("p", { role: "status" }, plural(found.length, "run")),
          paged(context, found, 50, (some) => table(COLUMNS, some.map(cells), "list")),
        );
      };
      const filter = ([key, [label, of]]) => {
        const values = distinct(runs.flatMap(of).filter(Boolean)).sort(naturally);
        return choice(
          label,
          [["", "all"], ...values.map((value) => [value, key === "cause" ? drivebench.causeName(value) : value])],
          params[key],
          (value) => {
            context.remember({ [key]: value, page: null });
            show();
          },
        );
      };
      const suite = data.fields.find(({ rows }) => rows.some((row) => row.source === params.driver))?.name;
      const orders = [...ORDERS].map(([key, [label]]) => [key, label]);
      const order = choice("Sort by", orders, params.sort, (sort) => {
        context.remember({ sort, page: null });
        show();
      });
      show();
      return [
        heading("Runs", a(link("routes", { suite }), "Back to the scores.")),
        card(null, null, h("div", { class: "filters" }, FILTERS.map(filter), order), list),
      ];
    },
  });
})();
