package mockmodel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An api is one vendor's way to offer tools and to stream a reply.
type api struct {
	tools func(request gjson.Result) []tool
	reply func(t turn, send func(event object))
	end   string
}

func apiAt(path string) (api, bool) {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return api{tools: toolsAt("tools", "input_schema"), reply: messages}, true
	case strings.HasSuffix(path, "/responses"):
		return api{tools: responsesTools, reply: responses}, true
	case strings.HasSuffix(path, "/chat/completions"):
		return api{tools: toolsAt("tools.#.function", "parameters"), reply: chat, end: "[DONE]"}, true
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return api{tools: toolsAt("tools.0.functionDeclarations", "parametersJsonSchema"), reply: generateContent}, true
	}
	return api{}, false
}

func toolsAt(path, schema string) func(gjson.Result) []tool {
	return func(request gjson.Result) (tools []tool) {
		for _, t := range request.Get(path).Array() {
			tools = append(tools, tool{name: t.Get("name").Str, schema: t.Get(schema)})
		}
		return tools
	}
}

// responsesTools finds tools beside the conversation and within it, alone and in namespaces.
func responsesTools(request gjson.Result) (tools []tool) {
	for _, t := range slices.Concat(request.Get("tools").Array(), request.Get("input.#.tools|@flatten").Array()) {
		if t.Get("type").Str != "namespace" {
			tools = append(tools, tool{name: cmp.Or(t.Get("name").Str, t.Get("type").Str), schema: t.Get("parameters")})
		}
		for _, inner := range t.Get("tools").Array() {
			tools = append(tools, tool{t.Get("name").Str, inner.Get("name").Str, inner.Get("parameters")})
		}
	}
	return tools
}

func usage() object { return object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2} }

func messages(t turn, send func(object)) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": t.text}, "end_turn"
	if t.id != "" {
		block = object{"type": "tool_use", "id": t.id, "name": t.tool.name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(t.arguments)}, "tool_use"
	}
	send(object{"type": "message_start", "message": object{
		"id": "msg_" + t.id, "type": "message", "role": "assistant", "model": "mock", "content": []object{}, "usage": usage(),
	}})
	send(object{"type": "content_block_start", "index": 0, "content_block": block})
	send(object{"type": "content_block_delta", "index": 0, "delta": delta})
	send(object{"type": "content_block_stop", "index": 0})
	send(object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage()})
	send(object{"type": "message_stop"})
}

func responses(t turn, send func(object)) {
	item := object{"type": "function_call", "call_id": t.id, "name": t.tool.name, "arguments": encode(t.arguments)}
	switch {
	case t.id == "":
		item = object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": t.text}}}
	case t.tool.name == "tool_search":
		item = object{"type": "tool_search_call", "call_id": t.id, "execution": "client", "arguments": t.arguments}
	case t.text != "":
		item = object{"type": "custom_tool_call", "call_id": t.id, "name": t.tool.name, "input": t.text}
	}
	if t.tool.namespace != "" {
		item["namespace"] = t.tool.namespace
	}
	send(object{"type": "response.created", "response": object{"id": "resp_" + t.id}})
	send(object{"type": "response.output_item.done", "item": item})
	send(object{"type": "response.completed", "response": object{"id": "resp_" + t.id, "usage": usage()}})
}

func chat(t turn, send func(object)) {
	delta, finish := object{"role": "assistant", "content": t.text}, "stop"
	if t.id != "" {
		call := object{"index": 0, "id": t.id, "type": "function", "function": object{"name": t.tool.name, "arguments": encode(t.arguments)}}
		delta, finish = object{"role": "assistant", "tool_calls": []object{call}}, "tool_calls"
	}
	for _, choice := range []object{{"index": 0, "delta": delta}, {"index": 0, "delta": object{}, "finish_reason": finish}} {
		send(object{"id": "chat_" + t.id, "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": []object{choice}})
	}
}

func generateContent(t turn, send func(object)) {
	part := object{"text": t.text}
	if t.id != "" {
		part = object{"functionCall": object{"id": t.id, "name": t.tool.name, "args": t.arguments}}
	}
	send(object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}})
}
