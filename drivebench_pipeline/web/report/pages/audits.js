// Which routes notice which faults, and each catch played back.
(() => {
  const { h, replace } = drivebench;
  const { card, choice, count, heading, note, notice, paged, table, tiles } = drivebench.parts;
  const ROUTES_A_PAGE = 40;
  const TRIAL_COLUMNS = ["Run", "Outcome", ["Score", "number"], ["Ticks changed", "number"], "Why"];

  const sheet = ({ header: titles, rows }, firstNumber) =>
    table(
      titles.map((title, i) => (i < firstNumber ? title : [title, "number"])),
      rows.map((row) => row.map(String)),
      "compact checks",
    );

  function trials(audit, row) {
    const of = (fault) => audit.runs.find(([id, f]) => id === row.case_id && f === fault)?.[2] ?? [];
    const line = (name) => (run) => [
      `${name} ${run.trial + 1}`,
      run.outcome,
      run.driving_score?.toFixed(1) ?? "–",
      count(run.n_changed_ticks),
      run.error ?? [run.checks.join(", "), run.actor].filter(Boolean).join("; "),
    ];
    const rows = [...of(null).map(line("clean")), ...of(row.fault).map(line("trial"))];
    return h(
      "details",
      { open: row.verdict !== "caught" },
      h("summary", null, "Every run"),
      table(TRIAL_COLUMNS, rows, "compact"),
    );
  }

  function played(audit, row) {
    const playbacks = new Map(audit.playbacks);
    const [, , ...digests] = audit.shown.find(([id, fault]) => id === row.case_id && fault === row.fault);
    const [clean, faulty] = digests.map((digest) => playbacks.get(digest));
    if (!clean || !faulty) return note("These runs have no telemetry, so there is nothing to play back.");
    return [
      drivebench.playback(clean, faulty, row.fault, row.actor?.split(" ")[1]),
      note("The ego is blue, and what it hit is red. An outline is a road user that the fault hid."),
    ];
  }

  const detail = (audit, row) =>
    card(
      `${row.case_id} with ${row.fault}`,
      drivebench.auditStory(row),
      row.verdict === "caught" && played(audit, row),
      trials(audit, row),
    );

  function caseRows(audit) {
    const types = new Map(audit.types);
    const rank = (one) => (one.baseline === "passes" ? one.catches.length : -1);
    return audit.cases
      .toSorted((a, b) => b.in_minimal_suite - a.in_minimal_suite || rank(b) - rank(a))
      .map((one) => ({
        id: one.case_id,
        about: /^\d+$/.test(one.case_id) && types.get(one.case_id),
        badges: [
          one.in_minimal_suite && ["minimal suite", "accent"],
          one.is_duplicate && !one.in_minimal_suite && ["duplicate"],
          one.baseline === "flaky" && ["flaky", "warn"],
        ].filter(Boolean),
      }));
  }

  function matrix(context, audit) {
    const { verdicts, campaign } = audit;
    const [cases, { route, fault }] = [caseRows(audit), context.params];
    const catches = verdicts.filter((row) => row.verdict === "caught" && row.case_id === cases[0].id);
    let picked =
      verdicts.find((row) => row.case_id === route && row.fault === fault) ??
      catches.find((row) => row.actor) ??
      catches[0];
    const below = h("div", { class: "audit-detail" }, picked && detail(audit, picked));
    const onpick = (row) => {
      picked = row;
      context.remember({ route: row.case_id, fault: row.fault });
      replace(below, detail(audit, row)).scrollIntoView({ block: "nearest" });
    };
    const draw = (some) =>
      drivebench.auditMatrix({ ...campaign, cases: some, verdicts, caseTitle: "Route", onpick, picked });
    const about =
      "Pick a cell to see its runs. Other routes catch every fault that a duplicate catches, but " +
      "duplicates cannot all be removed together.";
    return [card("Route × fault", about, paged(context, cases, ROUTES_A_PAGE, draw)), below];
  }

  drivebench.page({
    id: "audits",
    title: "Route audits",
    order: 23,
    section: "audits",
    render(context) {
      const { audits } = context.data;
      const audit = audits.find(({ name }) => name === context.params.audit) ?? audits[0];
      const { totals, campaign } = audit;
      const open = (name) => (location.hash = context.link("audits", { audit: name }));
      const names = audits.map(({ name }) => [name, name]);
      const findings = audit.findings.map(([title, text]) => [h("dt", null, title), h("dd", null, text)]);
      return [
        heading("Would the routes notice a worse driver?", audit.setting),
        audits.length > 1 && h("div", { class: "row" }, choice("Audit", names, audit.name, open)),
        campaign.n_absent > 0 && notice("warn", "Partial: the recording lacks runs, which count as unscored."),
        tiles(
          [`${totals.faults_caught} of ${campaign.faults.length}`, "faults caught"],
          [count(totals.catches), "catches"],
          [count(totals.routes_scored), `routes scored, ${count(totals.set_aside)} set aside`],
          [count(totals.minimal_suite), "in the minimal suite"],
        ),
        matrix(context, audit),
        h(
          "div",
          { class: "grid" },
          card(
            "Findings",
            "They hold for this policy and these faults only.",
            h("dl", { class: "audit-findings" }, findings),
          ),
          card(
            "Faults",
            "For each fault: the number of routes with each verdict, and how many ticks of a run it changed.",
            sheet(audit.fault_table, 2),
          ),
        ),
        audit.threshold_table.rows.length > 0 &&
          card(
            "Thresholds",
            "The mildest strength at which a route notices the fault. Never means that it passes even at the harshest.",
            sheet(audit.threshold_table, 1),
          ),
      ];
    },
  });
})();
