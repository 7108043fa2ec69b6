// Which questions a URL stands for. Pages count with this too, so a number and its list cannot disagree.
drivebench.filters = (() => {
  const { NONE, dimensionsOf, groupBy, matcher, sum } = drivebench.parts;
  const STATUSES = { o: "ok", u: "unparsed", e: "error", m: "missing", p: "pending", n: "unscored" };
  const OUTCOMES = new Map([
    ["correct", (result) => result.correct],
    ["not_correct", (result) => !result.correct && result.status !== "unscored"],
    ["wrong", (result) => result.status === "ok" && !result.correct],
    ["answered", (result) => result.status === "ok"],
    ...["unparsed", "error", "missing", "pending", "unscored"].map((status) => [
      status,
      (result) => result.status === status,
    ]),
  ]);
  const indexes = new WeakMap();

  function indexOf(data) {
    data.questions.forEach((question, place) => (question.place = place));
    const resultsOf = ({ statuses, answers }) =>
      answers.map((counted, place) => {
        if (statuses[place] === " ") return null;
        const right = counted.map((answer) => data.questions[place].accepted_answers.includes(answer));
        return {
          status: STATUSES[statuses[place]],
          counted,
          nCorrect: sum(right),
          correct: right.at(-1) ?? false,
        };
      });
    return { ...data, results: new Map(data.models.map((model) => [model.model, resultsOf(model)])) };
  }

  /** The source's questions, and `results`: by model, an entry or null at each question's `place`. */
  async function loadIndex(context) {
    const data = await context.load("questions");
    if (!indexes.has(data)) indexes.set(data, { ...indexOf(data), summary: context.summary });
    return indexes.get(data);
  }

  function modelTest(index, model, outcome, isPaired) {
    const results = index.results.get(model) ?? [];
    const isPartial = index.summary.leaderboard.find((row) => row.model === model)?.partial;
    const takesPart = ({ counted, status }) =>
      counted.length && !(isPartial && ["missing", "pending", "error"].includes(status));
    const has = outcome ? (OUTCOMES.get(outcome) ?? (() => false)) : () => true;
    return ({ place }) => results[place] && (!isPaired || takesPart(results[place])) && has(results[place]);
  }

  /** A judge's marks in one dimension, as a string for each model: the chosen one, or else all. */
  const judgedBy = (index, { judge, version, model, judged_on }) =>
    index.judged
      .filter((j) => j.judge === judge && j.judge_fingerprint === version && j.dimension === judged_on)
      .filter((j) => !model || j.model === model)
      .map((j) => j.scores);

  function select(index, params) {
    const { model, versus, predicted, score } = params;
    const columns = [
      ...[...dimensionsOf(index.summary).keys()].map((name) => [name, name]),
      ["truth", "correct_answer"],
      ["scene", "scene_id"],
      ["sample", "sample_id"],
    ];
    const tests = columns
      .filter(([name]) => params[name])
      .map(
        ([name, column]) =>
          (q) =>
            String(q[column] ?? NONE) === params[name],
      );
    if (model) tests.push(modelTest(index, model, params.outcome, versus));
    if (versus) tests.push(modelTest(index, versus, params.versus_outcome, true));
    if (model && versus && params.answers) {
      const answerOf = (name, place) => index.results.get(name)[place].counted.at(-1);
      tests.push(({ place }) => (answerOf(model, place) === answerOf(versus, place)) === (params.answers === "same"));
    }
    if (model && predicted)
      tests.push(({ place }) => index.results.get(model)[place].counted.includes(predicted));
    if (params.judge) {
      const scores = judgedBy(index, params);
      const wanted = score ? [score === "failed" ? "x" : score] : ["0", "1", "2"];
      tests.push(({ place }) => scores.some((own) => wanted.includes(own[place])));
    }
    if (params.q) {
      const matches = matcher(params.q);
      tests.push((q) => matches(`${q.question} ${q.scene_id}/${q.sample_id}/${q.question_id}`));
    }
    return index.questions.filter((question) => tests.every((test) => test(question)));
  }

  /** A model's counted answers to these questions, and how many are correct. */
  function tally(index, model, questions) {
    const results = questions.map(({ place }) => index.results.get(model)?.[place]).filter(Boolean);
    return {
      n: sum(results.map(({ counted }) => counted.length)),
      nCorrect: sum(results.map((r) => r.nCorrect)),
    };
  }

  /** The pairs of twins among these questions that a model is scored on, and how many it has both right. */
  function tallyPairs(index, model, questions) {
    const resultOf = ({ place }) => index.results.get(model)?.[place];
    const scored = questions.filter((q) => q.pair_id && resultOf(q)?.counted.length);
    const pairs = [...groupBy(scored, (q) => JSON.stringify([q.scene_id, q.sample_id, q.pair_id])).values()]
      .map((twins) => ["Yes", "No"].map((key) => twins.find((q) => q.correct_answer === key)))
      .filter((twins) => twins.every(Boolean));
    return { n: pairs.length, nCorrect: sum(pairs.map((twins) => twins.every((q) => resultOf(q).correct))) };
  }

  return { OUTCOMES, loadIndex, select, tally, tallyPairs, judgedBy };
})();
