package stories

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

type spelling int

const (
	asWritten spelling = iota
	inJSON
	inTopic
)

// respell translates a text command, without the gateway's own code.
func (in spelling) respell(command string) (levels, payload string) {
	if in == asWritten || strings.HasPrefix(command, "{") {
		return "", command
	}
	if in == inJSON {
		text, _ := json.Marshal(commandObject(command))
		return "", string(text)
	}
	words, body := splitCommand(command)
	return "/" + strings.NewReplacer("/", "%2F", "+", "%2B", "#", "%23", " ", "/").Replace(words), body
}

func splitCommand(command string) (words, body string) {
	words, body, _ = strings.Cut(command, "\n")
	if before, inline, found := strings.Cut(words, " body="); found {
		return before, inline
	}
	return words, body
}

func commandObject(command string) map[string]any {
	words, body := splitCommand(command)
	fields := strings.Fields(words)
	object, props := map[string]any{"op": fields[0]}, map[string]string{}
	for _, field := range fields[1:] {
		key, value, hasValue := strings.Cut(field, "=")
		value, _ = url.PathUnescape(value)
		number, notNumber := strconv.Atoi(value)
		switch {
		case strings.HasPrefix(key, "p."):
			props[key[2:]], object["props"] = value, props
		case !hasValue:
			object[key] = true
		case key == "queues":
			object[key] = strings.Split(value, ",")
		case notNumber == nil:
			object[key] = number
		default:
			object[key] = value
		}
	}
	if fields[0] == "batch" {
		var ops []any
		for line := range strings.SplitSeq(body, "\n") {
			ops = append(ops, commandObject(line))
		}
		object["ops"] = ops
	} else if body != "" {
		object["body"] = body
	}
	return object
}

// replyAsText translates a JSON reply, so that one story can check both forms.
func replyAsText(reply gatewaytest.Reply) gatewaytest.Reply {
	var object map[string]any
	if json.Unmarshal([]byte(reply), &object) != nil {
		return "the reply is not JSON: " + gatewaytest.Reply(strconv.Quote(string(reply)))
	}
	words, body := []string{fmt.Sprint(object["status"])}, ""
	for key, value := range object {
		switch props, isObject := value.(map[string]any); {
		case key == "body", key == "reason" && words[0] == "error":
			body = fmt.Sprint("\n", value)
		case isObject:
			for name, value := range props {
				words = append(words, fmt.Sprintf("p.%s=%v", name, value))
			}
		case key != "status":
			words = append(words, fmt.Sprintf("%s=%v", key, value))
		}
	}
	slices.Sort(words[1:])
	return gatewaytest.Reply(strings.Join(words, " ") + body)
}
