package logs_test

import (
	"context"
	"testing"
)

func TestFollowToEndReadsTheLastLine(t *testing.T) {
	for name, end := range map[string]func(*server){
		"the pod ends":       func(s *server) { s.breakStreams(); s.write("a/main", "last\n"); s.stop("a") },
		"the pod is deleted": func(s *server) { s.write("a/main", "last\n"); s.remove("a") },
	} {
		t.Run(name, func(t *testing.T) {
			s, r := newServer(t)
			s.running("a", "first\n")
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			done := make(chan error, 1)
			go func() { done <- r.FollowToEnd(ctx) }()
			await(t, r.Out, "first")
			end(s)
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			expect(t, r.Out, "[a] first\n[a] last\n")
		})
	}
}
