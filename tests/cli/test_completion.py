from nonet.client.connection import stop_session
from nonet.protocol.panes import CreatePanes, RemovePanes
from nonet.protocol.session import SaveLayout


def test_completion_starts_no_server(nonet):
    for name in ("tax", "tidy"):
        nonet.send_request(CreatePanes(name=name, command=["cat"]))
    nonet.send_request(SaveLayout("daily"))
    nonet.send_request(RemovePanes("tidy"))
    stop_session(nonet.session)

    def get_completions(line):
        variables = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return (
            nonet.run_command(env={"_NONET_COMPLETE": "bash_complete"} | variables)
            .replace("plain,", "")
            .split()
        )

    assert get_completions("nonet rest") == ["restart", "restore"]
    assert get_completions("nonet read t") == ["tax"]
    assert get_completions("nonet merge a,t") == ["a,tax"]
    assert get_completions("nonet restore t") == ["tidy"]
    assert get_completions("nonet layout load d") == ["daily"]
    assert get_completions("nonet new -a s") == ["shell"]
    assert not nonet.run_json("sessions")[0]["running"]
