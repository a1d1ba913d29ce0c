package certs

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// rules is ssl.principal.mapping.rules (KIP-371).
type rules []rule

// rule has no pattern if it is DEFAULT, which keeps the subject.
type rule struct {
	pattern, whole *regexp.Regexp
	template       string
	letterCase     string
}

var (
	ruleForm        = regexp.MustCompile(`^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)
	replacementPart = regexp.MustCompile(`\\.|\$[0-9]*`)
)

func parseRules(text string) (parsed rules, err error) {
	const between = ", \t\r\n"
	for rest := cmp.Or(strings.TrimLeft(text, between), "DEFAULT"); rest != ""; {
		found := ruleForm.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf("rule %d of ssl.principal.mapping.rules is malformed: write RULE:pattern/replacement/ with an optional L or U, or DEFAULT, and commas between rules", len(parsed)+1)
		}
		r := rule{letterCase: found[3]}
		if strings.HasPrefix(rest, "RULE:") {
			if r.pattern, err = regexp.Compile(found[1]); err == nil {
				r.whole, err = regexp.Compile(`^(?:` + found[1] + `)$`)
			}
			if err != nil {
				return nil, fmt.Errorf("rule %d of ssl.principal.mapping.rules cannot be used (%q): write its pattern in RE2's syntax, which has no look-around and no back references", len(parsed)+1, err.Error())
			}
			r.template = template(found[2], r.pattern.NumSubexp())
		}
		parsed, rest = append(parsed, r), strings.TrimLeft(rest[len(found[0]):], between)
	}
	return parsed, nil
}

// template turns Java's replacement into Go's. A reference takes as many digits as still name a group.
func template(replacement string, groups int) string {
	return replacementPart.ReplaceAllStringFunc(replacement, func(part string) string {
		if part[0] == '\\' {
			return strings.ReplaceAll(part[1:], "$", "$$")
		}
		for end := len(part); end > 1; end-- {
			if group, err := strconv.Atoi(part[1:end]); err == nil && group <= groups {
				return fmt.Sprintf("${%d}%s", group, part[end:])
			}
		}
		return "$" + part
	})
}

func (all rules) apply(subject string) (string, error) {
	for _, r := range all {
		if r.pattern == nil {
			return subject, nil
		}
		if !r.whole.MatchString(subject) {
			continue
		}
		name := r.pattern.ReplaceAllString(subject, r.template)
		switch r.letterCase {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return name, nil
	}
	return "", fmt.Errorf("no rule of ssl.principal.mapping.rules matches the subject %.200q: add one, or DEFAULT", subject)
}
