package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/zklease/zklease/internal/lock"
)

const maxRequestBytes = 64 << 10

// option is a name and a value as the caller wrote them. A JSON list is kept as its JSON text.
type option struct{ name, value string }

func invalid(format string, args ...any) error { return lock.Errorf(lock.ErrInvalid, format, args...) }

// readOptions gathers the options of the query and the body.
func readOptions(r *http.Request) ([]option, error) {
	room := int64(maxRequestBytes - len(r.URL.RawQuery))
	var body []byte
	if r.ContentLength != 0 && r.ContentLength <= room {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, room+1)); err != nil {
			return nil, invalid("cannot read the body: %v", err)
		}
	}
	if max(r.ContentLength, int64(len(body))) > room {
		return nil, lock.Errorf(lock.ErrTooLarge, "the request is larger than %d KiB", maxRequestBytes>>10)
	}
	fromQuery, err := parseForm(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	fromBody, err := parseBody(body, r.Header.Get("Content-Type"))
	return append(fromQuery, fromBody...), err
}

// parseBody tells JSON from a form by its look, because curl's -d labels both a form.
func parseBody(body []byte, contentType string) ([]option, error) {
	text := bytes.TrimLeft(body, " \t\r\n\ufeff")
	if len(text) == 0 || string(bytes.TrimSpace(text)) == "null" {
		return nil, nil
	}
	if text[0] == '{' || text[0] == '[' {
		return parseJSON(text)
	}
	if mediaType, params, _ := mime.ParseMediaType(contentType); mediaType == "multipart/form-data" {
		return parseMultipart(multipart.NewReader(bytes.NewReader(body), params["boundary"]))
	}
	return parseForm(string(text))
}

func parseForm(form string) ([]option, error) {
	var options []option
	for pair := range strings.SplitSeq(form, "&") {
		// A file or an echo leaves white space, which must not become part of a key. What is meant is encoded.
		if pair = strings.Trim(pair, " \t\r\n"); pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		if strings.ContainsAny(rawValue, "\r\n") {
			return nil, invalid("option %.80q runs over several lines: put & between options, and write a line break in a value as %%0A", rawName)
		}
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return nil, invalid("option %.80q is not URL-encoded: write a %% as %%25, or use curl's --data-urlencode", rawName)
		}
		options = append(options, option{name, value})
	}
	return options, nil
}

func parseMultipart(form *multipart.Reader) ([]option, error) {
	var options []option
	for {
		part, err := form.NextPart()
		// A body that merely stops gives an error that wraps EOF.
		if err == io.EOF { //nolint:errorlint // see above
			return options, nil
		}
		var value []byte
		if err == nil {
			value, err = io.ReadAll(part)
		}
		if err != nil {
			return nil, invalid("the body is not a multipart form: %v", err)
		}
		options = append(options, option{part.FormName(), string(value)})
	}
}

// parseJSON reads an object member by member, so that a repeated name is seen. A null stands for an absent option.
func parseJSON(text []byte) ([]option, error) {
	if !utf8.Valid(text) {
		return nil, invalid("the JSON is not UTF-8")
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, invalid("the JSON is malformed: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, invalid(`the JSON must be an object, such as {"wait":"5s"} or {"locks":[{"name":"a"},{"name":"b"}]}`)
	}
	var options []option
	for decoder.More() {
		name, nameErr := decoder.Token()
		var raw json.RawMessage
		if err := errors.Join(nameErr, decoder.Decode(&raw)); err != nil {
			return nil, invalid("the JSON is malformed: %v", err)
		}
		found := option{value: string(raw)}
		found.name, _ = name.(string)
		switch {
		case raw[0] == 'n':
			continue
		case raw[0] == '{', raw[0] == '[' && optionName(found.name) != "locks":
			return nil, invalid("option %.80q takes one plain value, not a list or an object", found.name)
		case raw[0] == '"':
			if err := json.Unmarshal(raw, &found.value); err != nil {
				return nil, invalid("option %.80q: %v", found.name, err)
			}
		}
		options = append(options, found)
	}
	return options, nil
}

func optionName(given string) string { return strings.ToLower(strings.TrimSpace(given)) }
