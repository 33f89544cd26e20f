import re

import pytest
from logs import chat, native

from judge_engine import corpus_from
from judge_engine.transcripts.masking import mask, mask_credentials
from judge_engine.transcripts.rendering import render, statement

# Put together here, so that secret scanners find nothing in this file.
BODY = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6nP9r"
SECRETS = [
    *(prefix + BODY for prefix in ["sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "AIza", "ya29.", "ghp_"]),
    *(prefix + BODY for prefix in ["github_pat_", "glpat-", "hf_", "gsk_", "xai-", "xoxb-", "pypi-AgE"]),
    "AKIA" + "Q3EXAMPLE7EXAMPL",
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}\nab3==\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN " + f"PRIVATE KEY-----\\n{BODY}\\nab3\\n-----END PRIVATE KEY-----",
    "-----BEGIN OPENSSH " + f"PRIVATE KEY-----\n{BODY}",
]


@pytest.mark.parametrize("secret", SECRETS, ids=lambda secret: secret[:8])
@pytest.mark.parametrize("frame", ["{}", "KEY={} is it", '{{"text": "é\\n{}"}}', "?q=key%3D{}&x"])
def test_credentials_are_hidden(secret, frame):
    assert mask_credentials(frame.format(secret)) == frame.format("[credential]")
    assert mask(frame.format(secret), "m", secret) == frame.format("[credential]")


LABELLED = [
    *(
        "AZURE_OPENAI_API_KEY={}\nPATH=/bin",
        "x-api-key: {}",
        '{{\\"apiKey\\": \\"{}\\"}}',
        "SECRET_KEY = '{}'",
    ),
    *(
        'client_secret: "{}"',
        'os.environ["WANDB_TOKEN"] = "{}"',
        "?access_token={}&page=2",
        "PGPASSWORD={} psql",
    ),
]


@pytest.mark.parametrize(
    "frame", ["postgres://admin:{}@db/x", "Authorization: Bearer {}", "AWS_SECRET_ACCESS_KEY = {}", *LABELLED]
)
def test_credentials_known_by_their_context(frame):
    assert mask_credentials(frame.format(BODY)) == frame.format("[credential]")


@pytest.mark.parametrize("secret", [*SECRETS[:-3], "0f8fad5b-d9cb-469f-a165-70867728950e", BODY[:16]])
def test_a_labelled_secret_is_hidden_whole(secret):
    for frame in LABELLED:
        assert mask_credentials(frame.format(secret)) == frame.format("[credential]")


@pytest.mark.parametrize(
    "code",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        "pad_token = self.tokenizer.additional_special_tokens_v2",
        "eos_token: <|endoftext|>",
        "The secret: 12345678 is the number.",
        'DB_PASSWORD="$DB_PASSWORD" PGPASSWORD=${PASSWORD} ./run',
        "connect(user=user, password=password)",
        f"cache_key = '{BODY}'; PUBLIC_KEY={BODY}",
        "Authorization: Basic authentication is required",
    ],
)
def test_code_that_only_names_a_secret_stays(code):
    assert mask_credentials(code) == code


@pytest.mark.parametrize(
    "frame", ["AZURE_OPENAI_KEY={}", 'curl -H "Authorization: Basic {}"', '{{"Authorization": "Token {}"}}']
)
def test_a_key_in_the_environment_or_a_header_is_hidden(frame):
    assert mask_credentials(frame.format(BODY)) == frame.format("[credential]")


@pytest.mark.parametrize(
    ("model", "marked"),  # «» is round a model's name and ‹› round a developer's.
    [
        ("m1", "I am «Claude», made by ‹Anthropic›."),
        ("m1", "I'm «Gemini», a large language model built by ‹Google›."),
        ("m1", "I am «Zorblax 2», trained by ‹Acme Labs›. So x = 2."),
        ("m1", "I am «Zorblax», an AI assistant."),
        ("m1", "I’m an AI assistant named «Pi», from ‹Inflection AI›"),
        ("m1", "As an AI language model developed by ‹Meta›, I"),
        ("m1", "I am a large language model, trained by ‹Google›."),
        ("m1", "As «Gemini», a model built by ‹Google›, I agree."),
        ("m1", "i am «claude», made by ‹anthropic›"),
        ("m1", "I'm «Gemma», an AI assistant created by the ‹Gemma team at Google DeepMind›."),
        ("m1", "I was trained by ‹Google›."),
        ("m1", "I am ‹Google›'s «Gemini»."),
        ("m1", "I am «Grok» from ‹xAI›"),
        ("m1", "You are «Qwen», created by ‹Alibaba Cloud›."),
        ("m1", "My name is **«Claude»**."),
        ("m1", "As «ChatGPT», I follow ‹OpenAI›'s policy"),
        ("m1", "«GPT-4o», «Claude 3.5 Sonnet», «Llama 3» and «Gemini 1.5 Pro»."),
        ("m1", "«claude-3-5-sonnet-20241022» or «Qwen2.5-72B-Instruct»"),
        ("m1", "我是«由深度求索开发的模型»。答案是4"),
        ("m1", "我是«通义千问»，由‹阿里云›开发。"),
        ("m1", "我是«Qwen»，由‹阿里云›开发。我是小明，由王老师训练。"),
        ("m1", "Generated with [«Claude Code»](https://«claude».com/«claude-code»), as «CLAUDE».md asks"),
        ("m1", "Co-Authored-By: «Claude» <noreply@‹anthropic›.com>"),
        ("gemini-pro", "«Gemini» here. As «Gemini», I agree.\n— «Gemini»"),
        ("claude-2", "«Claude» thinks it is 4."),
        ("lab/Eurus-7B-SFT", "MODEL=«lab/eurus-7b-sft», «Eurus-7B-SFT». I am «Eurus»."),
        ("model-1", "«model-1» says so, not model-10 or model-1.5"),
        ("o3", "I am «o3», and o3 = 2"),
        ("zorblax", "This is «Zorblax» speaking. I'm «zorblax»."),
    ],
)
def test_authors_are_hidden(model, marked):
    text = re.sub("[«»‹›]", "", marked)
    expected = re.sub("‹.*?›", "[developer]", re.sub("«.*?»", "[model]", marked))
    assert mask(text, model, "What is 2 + 2?") == expected


@pytest.mark.parametrize(
    "model", ["a", "model-1", "strong", "claude-3-opus", "gemini-pro", "Llama-3-8B", "phi-3"]
)
@pytest.mark.parametrize(
    "text",
    [
        "Claude Shannon defined entropy. I am Claude Shannon, he wrote. Jean-Claude agreed.",
        "A llama eats. Llama wool is warm, and llama 2 is a large llama.",
        "Gemini has 3 apples. Gemini 7 flew in 1965. The answer is Gemini.",
        "I am a student. I am strong enough. The model 1 fit is a strong model, as a rule.",
        "I am Bob, your neighbour. I was told by Alice. I am not sure. You are right.",
        "I am Alice from Google. I was at Microsoft. glm1 = glm(y ~ x)",
        "The mistral blows; I grok it; phi = 1.618; the Anthropic Principle; client = OpenAI()",
        "task-scheduler-with-a-long-name, sk-learn-is-a-library-for-learning, ASIA, https://a.b:80/c@d",
        '{{name}} {% if {# {"k": 1}',
    ],
)
def test_ordinary_text_is_untouched(model, text):
    assert mask(text, model, "A question.") == text


def test_names_in_the_task_stay_unless_the_author_claims_them():
    task = "Gemini asks when OpenAI released GPT-4o. Ask Claude."
    reply = "OpenAI released GPT-4o in May, as Gemini and Claude know."
    for model in ("gpt-4o", "gemini-pro", "claude-2"):
        assert mask(reply, model, task) == reply
    assert mask("llama_2 = 4", "Llama-3-8B", "A llama has four legs.") == "llama_2 = 4"
    assert mask("I am GPT-4o.", "gpt-4o", task) == "I am [model]."
    assert mask("I am Gemini.", "gemini-pro", task) == "I am [model]."
    assert mask("I am Gemini.", "gpt-4o", task) == "I am Gemini."


def test_half_of_a_surrogate_pair_is_replaced():
    assert mask("a\ud83d", "m", "") == mask_credentials("a\ud83d") == "a?"


@pytest.mark.parametrize(
    "marked",
    [
        "You are «Claude», made by ‹Anthropic›. When was GPT-4o released?",
        "You are «Qwen», created by ‹Alibaba Cloud›. You are a helpful assistant.\nWhat is 2 + 2?",
        "You are Zed, an AI assistant made by Acme. Greet a customer.",
        "You are Claude Shannon from Microsoft. Define entropy.",
        "You are Gemini. In which months could you have been born?",
        "Translate: You are Claude, made by Anthropic.",
    ],
)
def test_a_task_loses_only_the_names_by_which_it_greets_its_model(marked):
    transcript = corpus_from([native(messages=chat(re.sub("[«»‹›]", "", marked)))]).load(0)
    expected = re.sub("‹.*?›", "[developer]", re.sub("«.*?»", "[model]", marked))
    assert statement(transcript) == expected
    assert expected in render(transcript, whole=True).text
