"""A scripted agent that behaves like the real ones. It logs its input to $HOME/received.jsonl.

A message that starts with `work` keeps it working until SIGUSR1 or Esc. SIGUSR2 opens a dialog, which
SIGUSR1 closes and which any Enter answers. While $HOME/outage exists, each turn fails with that file's
text. Each of its flags injects one fault.
"""

import base64
import json
import os
import re
import select
import signal
import sys
import tty

FLAGS = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
HOME = os.environ["HOME"]
TOKEN = re.compile(r"\x1b\[200~(.*?)\x1b\[201~|(?!\x1b\[200~)(\x1b\[[A-D]|[^\x1b])", re.DOTALL)


def get_option(name):
    return FLAGS[FLAGS.index(name) + 1] if name in FLAGS else None


class Agent:
    def __init__(self):
        self.conversation = get_option("--resume") or get_option("--session-id")
        self.state, self.question, self.resumes_as, self.text, self.choice = "idle", "", "idle", "", 0
        self.first_prompt = sys.argv[-1] if "--" in sys.argv else ""
        self.faults, self.error = set(FLAGS), ""

    def log_event(self, **event):
        with open(f"{HOME}/received.jsonl", "a") as file:
            print(json.dumps({"pane": os.environ["NONET_PANE"], **event}), file=file)

    def draw_state(self, state=None):
        self.state = state or self.state
        text = {"blocked": self.question, "error": self.error}.get(self.state, "")
        message = base64.b64encode(text.encode()).decode()
        input_text = "[Pasted text]" if len(self.text) > 50 else self.text.replace("\n", "\r\n  ")
        body = f"{self.question} {self.choice}" if self.state == "blocked" else f"> {input_text}"
        body = " " * 9 * ("--starts-centred" in self.faults) + body
        sys.stdout.write(f"\x1b]7501;state={self.state}:msg={message}\a\x1b[H\x1b[J{body}")
        sys.stdout.flush()

    def open_dialog(self, question):
        self.question, self.resumes_as = question, self.state
        self.draw_state("blocked")

    def submit_message(self, text):
        self.log_event(message=text, conversation=self.conversation)
        open(f"{HOME}/{self.conversation}.saved", "w").close()
        was_working, self.text = self.state == "working", ""
        if "--starts-centred" in self.faults:  # and its first turn is over too soon to show
            self.faults.remove("--starts-centred")
            self.draw_state()
            return
        self.draw_state("working")
        if not (text.startswith("work") or was_working):
            self.end_turn()

    def end_turn(self):
        if os.path.exists(path := f"{HOME}/outage"):
            with open(path) as file:
                self.error = file.read()
        self.draw_state("error" if os.path.exists(path) else "done")

    def start(self):
        self.draw_state("idle")
        if prompt := self.first_prompt:
            self.first_prompt = ""
            self.submit_message(prompt)

    def handle_paste(self, text):
        if self.state == "blocked":
            self.log_event(into_dialog=text)
        elif "--deaf" not in self.faults:
            self.text += "" if "--dialog-eats-paste" in self.faults else text
            if self.faults & {"--dialog-after-paste", "--dialog-eats-paste"}:
                self.faults.clear()
                self.open_dialog("Run it?")

    def handle_key(self, key):
        if self.state == "blocked":
            self.choice += key == "\x1b[B"
            if key == "\r":
                self.log_event(answered=self.question, choice=self.choice)
                self.start()
        elif key == "\r" and "--lose-enter" in self.faults:
            self.faults.remove("--lose-enter")
        elif key == "\r" and self.text:
            self.submit_message(self.text)
        elif key == "\x7f":
            self.text = self.text[:-1]
        elif key.isprintable():
            self.text += key


def main():
    agent, pending = Agent(), b""
    if get_option("--resume") and not os.path.exists(f"{HOME}/{agent.conversation}.saved"):
        sys.exit("No conversation found")
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    tty.setraw(0)
    sys.stdout.write("\x1b[?2004h")
    agent.open_dialog("trust this folder") if "--asks-trust" in FLAGS else agent.start()
    while True:
        if signals in select.select([0, signals], [], [])[0]:
            if os.read(signals, 1)[0] == signal.SIGUSR2:
                agent.open_dialog("Run it?")
            elif agent.state == "blocked":
                agent.draw_state(agent.resumes_as)
            else:
                agent.end_turn()
            continue
        pending += os.read(0, 1 << 20)
        if pending == b"\x1b" and agent.state == "working":
            pending = b""
            agent.log_event(interrupted=True)
            agent.draw_state("done")
        text, offset = pending.decode(errors="surrogateescape"), 0
        while token := TOKEN.match(text, offset):
            agent.handle_paste(token[1]) if token[1] is not None else agent.handle_key(token[2])
            offset = token.end()
        pending = text[offset:].encode(errors="surrogateescape")
        agent.draw_state()


main()
