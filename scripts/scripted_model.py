#!/usr/bin/env python3
"""A scripted model. It has an agent change "hello" to "goodbye" in one file.

    scripted_model.py FILE LOG [--port PORT] [--status CODE] [--before-answer PROGRAM]

It speaks Anthropic's Messages, also as Bedrock and Vertex serve them, OpenAI's Responses and Chat Completions, and Gemini's
generateContent, and picks the edit by the tools that the agent offers. It says SCRIPT-WORKING with each tool call and SCRIPT-FINISHED at the end. It
listens on 127.0.0.1, forwards nothing, and prints its port once it is ready.

LOG gets a line of JSON for each request: "time", "path", "headers" (in lower case), "body", and the "tokens" that the
answer reported, if any. The results of tool calls are in the next request's body.

SCRIPTED_CALLS replaces the edit with other tool calls, played in order to any request that offers tools:

    SCRIPTED_CALLS='[["Bash", {"command": "id"}], ["mcp__server__tool", {}]]'
"""

import argparse
import base64
import json
import os
import struct
import subprocess
import threading
import time
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

INPUT_TOKENS, OUTPUT_TOKENS = 100, 7
BEDROCK_STREAM = "/invoke-with-response-stream"
WORKING, FINISHED = "SCRIPT-WORKING", "SCRIPT-FINISHED"


@dataclass
class Call:
    name: str
    # Codex's custom tools take plain text.
    arguments: Json | str


@dataclass
class Answer:
    # A list is a stream of events.
    body: Json | list[Json]
    status: int = 200
    has_usage: bool = True


@dataclass
class Script:
    file: Path
    calls: list[Call] | None

    def edit_with(self, tools: list[Json]) -> list[Call]:
        offered, file = {tool.get("name"): tool for tool in tools}, str(self.file)
        patch = f"*** Begin Patch\n*** Update File: {file}\n@@\n-hello\n+goodbye\n*** End Patch\n"
        swap = {"file_path": file, "old_string": "hello", "new_string": "goodbye"}
        if "Edit" in offered:  # claude
            return [Call("Read", {"file_path": file}), Call("Edit", swap)]
        if "replace" in offered:  # gemini
            return [Call("replace", {**swap, "instruction": "swap the word"})]
        if "edit" in offered:  # opencode
            return [Call("edit", {"filePath": file, "oldString": "hello", "newString": "goodbye"})]
        if "apply_patch" in offered:  # codex, and opencode with OpenAI's models
            return [Call("apply_patch", patch if offered["apply_patch"]["type"] == "custom" else {"patchText": patch})]
        if "exec" in offered:  # codex, with models that call tools from JavaScript
            return [Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")]
        if "exec_command" in offered:  # codex, with a model that it does not know
            return [Call("exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}EOF\n"})]
        if "bash" in offered:  # mini
            commands = [f"sed -i s/hello/goodbye/ '{file}'", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
            return [Call("bash", {"command": command}) for command in commands]
        return []

    def step(self, request: Json, tools: list[Json], done: int) -> Call | str:
        """What the model does after `done` tool calls."""
        if not tools and "<<<<<<< SEARCH" in json.dumps(request):  # aider
            return f"{self.file.name}\n```\n<<<<<<< SEARCH\nhello\n=======\ngoodbye\n>>>>>>> REPLACE\n```\n{FINISHED}\n"
        calls = self.calls if tools and self.calls is not None else self.edit_with(tools)
        return calls[done] if done < len(calls) else FINISHED


def words(step: Call | str) -> str:
    return WORKING if isinstance(step, Call) else step


def messages(script: Script, request: Json) -> Answer:
    sent = [block for turn in request["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
    done = sum(block["type"] == "tool_result" for block in sent)
    step = script.step(request, request.get("tools", []), done)
    blocks: list[Json] = [{"type": "text", "text": words(step)}]
    if isinstance(step, Call):
        blocks.append({"type": "tool_use", "id": f"toolu_{done}", "name": step.name, "input": step.arguments})
    stop = "tool_use" if isinstance(step, Call) else "end_turn"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{done}", "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        return Answer({**message, "content": blocks, "stop_reason": stop, "usage": usage})
    start: Json = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": start}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    return Answer([*events, end, {"type": "message_stop"}])


def responses(script: Script, request: Json) -> Answer:
    groups = [group for holder in [request, *request["input"]] for group in holder.get("tools") or []]
    done = sum(item.get("type", "").endswith("_call_output") for item in request["input"])
    step = script.step(request, [tool for group in groups for tool in group.get("tools", [group])], done)
    content = {"type": "output_text", "text": words(step), "annotations": []}
    items: list[Json] = [{"id": f"msg_{done}", "type": "message", "role": "assistant", "content": [content]}]
    if isinstance(step, Call):
        call = {"id": f"item_{done}", "call_id": f"call_{done}", "name": step.name, "status": "completed"}
        if isinstance(step.arguments, str):
            items.append({**call, "type": "custom_tool_call", "input": step.arguments})
        else:
            items.append({**call, "type": "function_call", "arguments": json.dumps(step.arguments)})
    start = {"id": f"resp_{done}", "object": "response", "created_at": 1, "model": request["model"]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    whole = {**start, "status": "completed", "output": items, "usage": usage}
    if not request.get("stream"):
        return Answer(whole)
    events: list[Json] = [{"type": "response.created", "response": start}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": {**item, "content": []}})
        if item["type"] == "message":
            events.append({"type": "response.output_text.delta", "item_id": item["id"], "delta": words(step)})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return Answer([*events, {"type": "response.completed", "response": whole}])


def chat(script: Script, request: Json) -> Answer:
    done = sum(turn["role"] == "tool" for turn in request["messages"])
    step = script.step(request, [tool["function"] for tool in request.get("tools", [])], done)
    message: Json = {"role": "assistant", "content": step}
    stop = "stop"
    if isinstance(step, Call):
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{done}", "type": "function", "function": function}
        message, stop = {"role": "assistant", "content": WORKING, "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    head = {"id": f"chat_{done}", "created": 1, "model": request["model"]}
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": stop}
        return Answer({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]},
    ]
    # As at OpenAI, a stream has counts only if the client asks for them.
    has_usage = bool(request.get("stream_options", {}).get("include_usage"))
    if has_usage:
        chunks.append({"choices": [], "usage": usage})
    return Answer([{**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks], has_usage=has_usage)


def generate_content(script: Script, request: Json, is_stream: bool) -> Answer:
    # The API takes its field names in both spellings.
    lists = [
        group.get("functionDeclarations", group.get("function_declarations")) for group in request.get("tools", [])
    ]
    tools = [tool for declared in lists for tool in declared or []]
    sent = [part for turn in request["contents"] for part in turn["parts"]]
    done = sum("functionResponse" in part or "function_response" in part for part in sent)
    step = script.step(request, tools, done)
    parts: list[Json]
    if request.get("generationConfig", {}).get("responseMimeType") == "application/json":
        # Gemini CLI first asks which model should do the work.
        choice = {"complexity_reasoning": "-", "complexity_score": 1, "reasoning": "-", "model_choice": "flash"}
        parts = [{"text": json.dumps(choice)}]
    elif isinstance(step, Call):
        parts = [{"text": WORKING}, {"functionCall": {"name": step.name, "args": step.arguments}}]
    else:
        parts = [{"text": step}]
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    body = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {**usage, "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS},
    }
    return Answer([body] if is_stream else body)


def refusal(status: int, message: str) -> Answer:
    return Answer({"type": "error", "error": {"type": "api_error", "code": status, "message": message}}, status, False)


class Server(ThreadingHTTPServer):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(("127.0.0.1", options.port), Handler)
        calls = os.environ.get("SCRIPTED_CALLS")
        self.script = Script(options.file.absolute(), [Call(*call) for call in json.loads(calls)] if calls else None)
        self.options = options
        self.lock = threading.Lock()

    def answer(self, path: str, request: Json) -> Answer:
        if self.options.status:
            return refusal(self.options.status, "scripted refusal")
        if path.endswith("/messages"):
            return messages(self.script, request)
        if path.endswith((":rawPredict", ":streamRawPredict", "/invoke")):
            return messages(self.script, {**request, "model": path})
        if path.endswith(BEDROCK_STREAM):
            return messages(self.script, {**request, "model": path, "stream": True})
        if path.endswith("/responses"):
            return responses(self.script, request)
        if path.endswith("/chat/completions"):
            return chat(self.script, request)
        if path.endswith((":generateContent", ":streamGenerateContent")):
            return generate_content(self.script, request, path.endswith(":streamGenerateContent"))
        return refusal(404, "no such endpoint")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        if self.path.endswith("/accounts/check"):
            self.reply(None, Answer({"accounts": []}, has_usage=False))
        else:
            self.reply(None, refusal(426 if "upgrade" in self.headers else 404, "no such endpoint"))

    def do_POST(self) -> None:
        try:
            request = json.loads(self.read_body())
        except ValueError:
            self.reply(None, refusal(400, "the body is not JSON"))
        else:
            self.reply(request, self.server.answer(self.path.partition("?")[0], request))

    def read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, request: Json | None, answer: Answer) -> None:
        entry = {
            "time": time.time(),
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "body": request,
            "tokens": {"input": INPUT_TOKENS, "output": OUTPUT_TOKENS} if answer.has_usage else None,
        }
        with self.server.lock, self.server.options.log.open("a") as log:
            print(json.dumps(entry), file=log, flush=True)
            if self.server.options.before_answer:
                subprocess.run([self.server.options.before_answer], check=True)
        if not isinstance(answer.body, list):
            kind, body = "application/json", json.dumps(answer.body).encode()
        elif self.path.endswith(BEDROCK_STREAM):
            kind, body = "application/vnd.amazon.eventstream", b"".join(map(amazon_event, answer.body))
        else:
            kind, body = "text/event-stream", "".join(map(event, answer.body)).encode()
            body += b"data: [DONE]\n\n" if "/chat/completions" in self.path else b""
        self.send_response(answer.status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def amazon_event(data: Json) -> bytes:
    """A frame has its lengths, its headers and its payload, and a checksum after the first and the last of those."""
    string_type = 7
    headers = b""
    for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event")):
        headers += bytes([len(name)]) + name + struct.pack(">BH", string_type, len(value)) + value
    payload = b'{"bytes":"' + base64.b64encode(json.dumps(data).encode()) + b'"}'
    frame = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="the file to edit")
    parser.add_argument("log", type=Path, help="where to append the requests")
    parser.add_argument("--port", type=int, default=0, help="any free one by default")
    parser.add_argument("--status", type=int, help="refuse every model call with this HTTP status")
    parser.add_argument("--before-answer", metavar="PROGRAM", help="run this while the agent waits for each answer")
    with Server(parser.parse_args()) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
