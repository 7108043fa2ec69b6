# A key that is left out has the value of `default`. A project adds its own in a presets.yaml of this shape.

presets:
  default:
    images:
      - cameras: [cam_front, cam_front_left, cam_front_right, cam_back]
        times: [Tm1p5, Tm1p0, Tm0p5, Tp0p0]
    order: time
    state: [nav_command, ego_speed]
    preamble: false
    refer: mark

  front:
    images: [{cameras: [cam_front], times: [Tp0p0]}]

  birds_eye:
    images: [{cameras: [bev]}]

  full_state:
    state: [nav_command, ego_speed, ego_history, agents]

  text_only:
    images: []
    state: [nav_command, ego_speed, ego_history, agents]
    refer: words

  blind:
    images: []
    state: []

  # The inputs of the models in CausalDriveBench's evaluation code, under the names of its folders.

  alpamayo_1_0:
    refer: words
    order: camera
    state: [ego_history]
    history_steps: 16

  alpamayo_1_5:
    refer: words
    order: camera
    state: [ego_history]
    history_steps: 16
    cleanup:
      cut_at: ["<|answer_end|>"]
      replace_words: {"True": "Yes", "False": "No"}

  gemma4:
    refer: words
    order: camera
    size_px: [448, 448]
    state: [ego_speed, ego_history, agents]
    cleanup:
      remove_between: [["<|thinking|>", "<|/thinking|>"]]
      remove: ["<bos>", "<eos>", "<pad>", "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>"]

  qwen25vl:
    refer: words
    state: []

  recogdrive:
    refer: words
    size_px: [448, 448]
    state: [ego_history]
    preamble: true

  omnidrive:
    refer: words
    state: [ego_history]
    preamble: true

  orion:
    refer: words
    state: [ego_history]
    preamble: true

  impromptu_vla:
    refer: words
    images: [{times: [Tm0p5, Tp0p0]}]
    state: [ego_history]
    preamble: true

  opendrivevla:
    refer: words
    images: [{times: [Tm0p5, Tp0p0]}]
    state: [ego_history]
    preamble: true

  doe:
    refer: words
    images:
      - cameras: [cam_front]
      - {cameras: [cam_front_left, cam_front_right], times: [Tp0p0]}
    state: [ego_history]
    preamble: true
    cleanup:
      remove: ["<|image|>"]

  simlingo:
    refer: words
    images: [{cameras: [cam_front]}]
    size_px: [448, 448]
    state: [ego_history]
    preamble: true

  safeauto:
    refer: words
    images: [{times: [Tp0p0]}]
    state: []
