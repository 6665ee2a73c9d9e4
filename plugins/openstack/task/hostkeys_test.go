package task

import "testing"

func TestCountHostKeys(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	for text, want := range map[string][2]int{
		"":           {0, 0},
		"# none\n\n": {0, 0},
		"\ufeff# a\r\n10.0.0.1 " + key + "\r\n\r\n[::1]:2222\t" + key: {2, 0},
		"10.0.0.1 " + key + " read from the console":                  {1, 0},
		"@cert-authority 10.0.0.* " + key + " our own":                {1, 0},
		"10.0.0.1 " + key + "\n" + key:                                {1, 2},
		"10.0.0.1 " + key[:30]:                                        {0, 1},
	} {
		if keys, bad := CountHostKeys([]byte(text)); [2]int{keys, bad} != want {
			t.Errorf("%q: got %d keys and the bad line %d, want %v", text, keys, bad, want)
		}
	}
}
