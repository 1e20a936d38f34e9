"""Which names and URLs hold credentials."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline.credentials import credentials, is_credential, masked, without_credentials

SECRET = "s3cr3tValue0123456789abc"
CREDENTIALS = """
    HF_TOKEN api_key --hf-token apiKey APIKey apikey X-Api-Key wandb.api_key accessToken token password
    PGPASSWORD dbPassword DB_PASS MYSQL_PWD client_secret AWS_SECRET_ACCESS_KEY private_key KAGGLE_KEY
    Authorization cookies use_auth_token NGROK_AUTHTOKEN GITHUB_PAT AUTO_TOKEN BACKEND_TOKEN
"""
ORDINARY = """
    max_tokens pad_token --eos-token padToken decoder_start_token tokenizer token_type sort_key key key_dim
    loss_per_token id2token_file image_key cache_key forward_pass low_pass PWD OLDPWD secretary secrets
    TUNELINE_STORE_SECRET store_secret password_file HF_TOKEN_PATH GOOGLE_APPLICATION_CREDENTIALS
"""
URLS = [
    "postgresql://me:{}@db:5432/x",
    "redis://:{}@cache",
    "postgresql://me:a@{}@db/x",
    "s3://AKIA:a/{}@bucket/key",
    "git+https://{}@github.com/a/b.git@main",
    "https://{}:x-oauth-basic@github.com/a/b",
    "https://host/f.csv?X-Amz-Expires=60&X-Amz-Signature={}&x=1",
    "https://account.blob.core.windows.net/c/f?sv=2024&sig={}",
    "https://host/v1?key={}",
    "https://host/v1?a=1&access_token={}",
    "jdbc:sqlserver://host;user=me;password={};x=1",
    "http://one:80,http://me:{}@two:80",
]


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_a_credential_is_known_by_its_name(name):
    assert is_credential(name, SECRET) and without_credentials({"a": [{name: SECRET}]}) == {
        "a": [{name: "***"}]
    }


@pytest.mark.parametrize("name", ORDINARY.split())
def test_other_names_are_left(name):
    assert not is_credential(name, SECRET) and without_credentials({name: SECRET}) == {name: SECRET}


@pytest.mark.parametrize("value", [True, None, "", 512, 0.5, "false", "<|im_end|>", "[CLS]", "${HF_TOKEN}"])
def test_a_switch_or_a_placeholder_is_no_credential(value):
    assert not is_credential("my_token", value)


@pytest.mark.parametrize("url", URLS)
def test_a_url_is_masked_and_so_is_its_secret_alone(url, monkeypatch):
    full = url.format(SECRET)
    shown = url.replace("a@{}", "{}").replace("a/{}", "{}").format("***")
    assert masked(f"Cannot open '{full}': refused.") == f"Cannot open '{shown}': refused."
    assert (
        is_credential("data", full)
        and without_credentials([full]) == [shown]
        and not is_credential("data", shown)
    )
    monkeypatch.setenv("https_proxy", full)
    assert any(SECRET in secret and "://" not in secret for secret in credentials())


def test_a_short_or_escaped_password_is_masked_without_spoiling_other_text():
    assert credentials({"DATABASE_URL": "mysql://me:loss@db"}) == ["mysql://me:loss@db"]
    assert credentials({"DATABASE_URL": "mysql://me:long%40secret@db"}) == ["long%40secret", "long@secret"]


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@github.com/a/b.git",
        "git+https://github.com/a/b.git@v1",
        "http://localhost:8080/@user/x",
        "http://[::1]:80/a@b",
        "abfss://container2024@account.dfs.core.windows.net/x",
        "docker://python:3.11@sha256:abc",
        "postgresql://reader_2024@db/x",
        "https://me:${TOKEN}@host/x?token={token}",
        "https://host/x?key=train.csv&max_tokens=5&pad_token=x",
        '["http://a:80","me@example.com"]',
        "train.py --use-auth-token --lr 1 --pad-token x",
        "epoch=3 accuracy_token=0.93 decoder_token=50256 ms/token=12",
    ],
)
def test_text_without_a_secret_is_left(text):
    assert masked(text) == without_credentials(text) == text and not is_credential("data", text)


@pytest.mark.parametrize(
    "shape",
    [
        ["train.py", "--hf-token", "@", "--lr", "1"],
        ["train.py", "--api-key=@", "wandb.api_key=@"],
        "HF_TOKEN=@ train.py --password '@' --token @ --lr 1",
        "AccountName=a;AccountKey=@;Suffix=b",
        {"env": [{"name": "HF_TOKEN", "value": "@"}, {"name": "LR", "value": "1"}]},
    ],
)
def test_arguments_are_without_credentials(shape):
    value, shown = (json.loads(json.dumps(shape).replace("@", text)) for text in (SECRET, "***"))
    assert without_credentials(value) == shown and is_credential("command", value)


@given(st.recursive(st.floats() | st.text("ab-=:/@? "), lambda each: st.lists(each) | st.tuples(each)))
def test_masking_changes_only_what_is_a_credential(value):
    assert is_credential("x", value) == (repr(without_credentials(value)) != repr(value))


def test_a_message_loses_its_secrets_and_keeps_its_words():
    words = "--hf-token is required: login(token=args.token, api_key=keys[0])"
    assert masked(f"{words} password={SECRET}.") == f"{words} password=***."
