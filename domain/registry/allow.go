package registry

import "slices"

// Allows reports whether the allow-list lets a tool through.
func (s *Server) Allows(tool string) bool {
	return len(s.Allow) == 0 || slices.ContainsFunc(s.Allow, func(pattern string) bool { return Match(pattern, tool) })
}

// AllowsResources reports whether resources pass. An allow-list shuts them out unless it says
// otherwise, because a server may offer as a resource the very data of a hidden tool.
func (s *Server) AllowsResources() bool { return len(s.Allow) == 0 || s.AllowResources }

// AllowsPrompts reports the same for prompts.
func (s *Server) AllowsPrompts() bool { return len(s.Allow) == 0 || s.AllowPrompts }

// Unmatched lists the allow-list's entries that match none of the tools.
func (s *Server) Unmatched(tools []string) []string {
	return slices.DeleteFunc(slices.Clone(s.Allow), func(pattern string) bool {
		return slices.ContainsFunc(tools, func(tool string) bool { return Match(pattern, tool) })
	})
}

// Match reports whether name fits pattern, where * is any text and ? any one byte.
// Unlike in path.Match, a slash is nothing special: tools have them in their names.
func Match(pattern, name string) bool {
	p, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p++
			n++
		case star >= 0:
			resume++
			p, n = star+1, resume
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}
