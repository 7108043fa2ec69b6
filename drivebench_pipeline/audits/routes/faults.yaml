# The default catalogue. A kind's `search` is the grid of strengths on which its thresholds are looked for.
kinds:
  sight: {unit: m, search: {mildest: 100, harshest: 0, step: 1}}
  blackout: {unit: s, search: {mildest: 0.25, harshest: 16, step: 0.25}}
  occlusion: {unit: hidden, search: {mildest: 1, harshest: 8, step: 1}}
  stale: {unit: s, search: {mildest: 0.1, harshest: 3.2, step: 0.1}}
  quantise: {unit: step, search: {mildest: 0.05, harshest: 1, step: 0.05}}
  noise: {unit: amplitude, search: {mildest: 0.05, harshest: 1, step: 0.05}}

faults:
  sight-5m: {kind: sight, strength: 5}
  sight-25m: {kind: sight, strength: 25}
  blackout-5s: {kind: blackout, strength: 5}
  occlude-target: {kind: occlusion, strength: 1}
  stale-0.3s: {kind: stale, strength: 0.3}
  stale-0.6s: {kind: stale, strength: 0.6}
  quantise-0.25: {kind: quantise, strength: 0.25}
  quantise-0.5: {kind: quantise, strength: 0.5}
  noise-0.1: {kind: noise, strength: 0.1}
  noise-0.3: {kind: noise, strength: 0.3}
