package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

var (
	commandWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	quotedPart  = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// process runs a profile's credential_process. minio-go's own provider knows no quotes, and refuses a command of one word.
type process struct {
	credentials.Expiry
	command string
}

func (p *process) Retrieve() (credentials.Value, error) {
	words := commandWord.FindAllString(p.command, -1)
	for i, word := range words {
		words[i] = quotedPart.ReplaceAllString(word, "$1$2")
	}
	cmd := exec.Command(words[0], words[1:]...)
	// It may have to tell the user to log in.
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return credentials.Value{}, fmt.Errorf("run %s: %w", words[0], err)
	}
	var answer struct {
		AccessKeyID, SecretAccessKey, SessionToken string
		Expiration                                 time.Time
	}
	if json.Unmarshal(output, &answer) != nil || answer.AccessKeyID == "" || answer.SecretAccessKey == "" {
		return credentials.Value{}, errors.New(words[0] + " did not print JSON with an AccessKeyId and a SecretAccessKey")
	}
	if answer.Expiration.IsZero() {
		answer.Expiration = time.Now().Add(day)
	}
	p.SetExpiration(answer.Expiration, credentials.DefaultExpiryWindow)
	return credentials.Value{
		AccessKeyID: answer.AccessKeyID, SecretAccessKey: answer.SecretAccessKey, SessionToken: answer.SessionToken, SignerType: credentials.SignatureV4,
	}, nil
}

func (p *process) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return p.Retrieve()
}
