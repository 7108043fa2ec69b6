"""Qwen3-VL, the backbone of KPA, loads with what the `local` extra installs."""

import json

import pytest

from drivebench_pipeline_tests.support.asking import asked, configure, picture, questions

pytestmark = pytest.mark.extras

WORDS = ["<|endoftext|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>", "Yes", "No"]
TEMPLATE = (
    "{% for turn in messages %}{% for part in turn.content %}"
    "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endfor %}"
)


def write_tiny_qwen(folder):
    import tokenizers
    import transformers

    small = {"hidden_size": 16, "intermediate_size": 16}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8, "rope_parameters": rope}
    vision = {"depth": 1, "num_heads": 2, "out_hidden_size": 16, "deepstack_visual_indexes": [0]}
    config = transformers.Qwen3VLConfig(
        text_config=small | heads | {"vocab_size": len(WORDS), "num_hidden_layers": 1},
        vision_config=small | vision,
        vision_start_token_id=1,
        vision_end_token_id=2,
        image_token_id=3,
        video_token_id=4,
    )
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    words = tokenizers.models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="No")
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token=WORDS[0], extra_special_tokens=WORDS[1:5]
    ).save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    shared = {"processor_class": "Qwen3VLProcessor", "patch_size": 16}
    for name, kind in (
        ("preprocessor_config.json", {"image_processor_type": "Qwen2VLImageProcessorFast"}),
        ("video_preprocessor_config.json", {"video_processor_type": "Qwen3VLVideoProcessor"}),
    ):
        (folder / name).write_text(json.dumps(shared | kind))


def test_a_tiny_qwen3_vl_answers_about_a_picture(tmp_path):
    write_tiny_qwen(tmp_path / "qwen")
    root = configure(tmp_path, {"kind": "transformers", "model": "qwen", "max_tokens": 2, "max_pixels": 4096})
    (reply,) = asked(root, questions(1, shared=(picture(tmp_path / "red.png"),)))
    assert reply.status == "ok", reply.reason
