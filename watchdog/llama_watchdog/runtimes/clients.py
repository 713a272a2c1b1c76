"""The variables by which clients are told where their server is."""

# Each with what follows the server's address in it.
BASE_URLS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "AIDER_OPENAI_API_BASE": "/v1",  # which overrules aider's own file
    "ANTHROPIC_BASE_URL": "",
    "OLLAMA_HOST": "",
    "OLLAMA_API_BASE": "",
    "OLLAMA_BASE_URL": "",
    "LM_STUDIO_API_BASE": "/v1",
}
