"""Points each agent CLI at the mock model, with a dummy key, in an empty HOME."""

import json

DUMMY_KEY = "dummy-key-for-the-mock-model-server"


def configure_agents(home, url):
    """Write the settings for the mock at `url` into `home`, and return the matching environment variables."""
    claude = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,
        "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
    }
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
        "models": {"mock": {}},
    }
    opencode = {"model": "mock/mock", "provider": {"mock": provider}, "permission": {"bash": "ask"}}
    endpoint = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": DUMMY_KEY}
    pi_providers = {"mock": endpoint | {"models": [{"id": "mock"}]}}
    crush_provider = {
        "type": "openai-compat",
        "base_url": f"{url}/v1",
        "api_key": DUMMY_KEY,
        "models": [{"id": "mock", "name": "mock", "context_window": 200_000, "default_max_tokens": 4000}],
    }
    crush = {
        "providers": {"mock": crush_provider},
        "models": {size: {"provider": "mock", "model": "mock"} for size in ("large", "small")},
        "options": {"disable_provider_auto_update": True, "disable_metrics": True},
    }
    files = {
        ".pi/agent/models.json": json.dumps({"providers": pi_providers}),
        ".pi/agent/settings.json": json.dumps({"defaultProvider": "mock", "defaultModel": "mock"}),
        ".config/crush/crush.json": json.dumps(crush),
        ".claude.json": json.dumps(claude),
        ".claude/settings.json": json.dumps({"permissions": {"defaultMode": "default"}}),
        ".gemini/settings.json": json.dumps(gemini),
        ".config/opencode/opencode.json": json.dumps(opencode),
        ".codex/config.toml": f"""
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
""",
        ".aider.conf.yml": """
model: openai/aider
check-update: false
analytics-disable: true
show-model-warnings: false
show-release-notes: false
map-tokens: 0
edit-format: diff
""",
    }
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content)
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENAI_API_BASE": f"{url}/v1",
        "OPENAI_API_KEY": DUMMY_KEY,
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": DUMMY_KEY,
        "GEMINI_MODEL": "gemini-2.5-flash",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": DUMMY_KEY,
        "COPILOT_MODEL": "mock",
        "COPILOT_OFFLINE": "true",
        "PI_OFFLINE": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
