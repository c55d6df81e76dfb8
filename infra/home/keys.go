package home

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// The variables that give a control plane its keys. With _FILE added, each names a file.
const (
	MasterKeyVariable  = "TOOLCRIB_MASTER_KEY"
	AdminTokenVariable = "TOOLCRIB_ADMIN_TOKEN"
)

const minTokenLength = 16

// MasterKey returns the key that seals the locker. It makes one only if fresh is set:
// for data that exists, a new key would be the wrong one.
func (h Home) MasterKey(fresh bool) ([]byte, error) {
	path := h.Path("keys", "master.key")
	text, err := given(MasterKeyVariable, path)
	switch {
	case err != nil:
		return nil, err
	case text == "" && !fresh:
		return nil, fmt.Errorf("the master key is missing, and the data in %s is sealed with it: put it back at %s, or set %s", h, path, MasterKeyVariable)
	case text == "":
		key := make([]byte, 32)
		_, _ = rand.Read(key) // never fails
		return key, write(path, []byte(base64.StdEncoding.EncodeToString(key)+"\n"))
	}
	key, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(key) != 32 {
		return nil, fmt.Errorf("the master key is not 32 bytes in base64: check %s and %s", MasterKeyVariable, path)
	}
	return key, nil
}

// AdminToken returns the operator's token, or "" if there is none yet.
func (h Home) AdminToken() (string, error) {
	token, err := given(AdminTokenVariable, h.adminTokenPath())
	if token != "" && len(token) < minTokenLength {
		return "", fmt.Errorf("the admin token is shorter than %d characters: give %s a long random one", minTokenLength, AdminTokenVariable)
	}
	return token, err
}

// SaveAdminToken puts the operator's token where the local CLI finds it.
func (h Home) SaveAdminToken(token string) error {
	return write(h.adminTokenPath(), []byte(token+"\n"))
}

func (h Home) adminTokenPath() string { return h.Path("keys", "admin.token") }

// given reads a value from a variable, from the file that the variable with _FILE names, or from the home.
func given(variable, path string) (string, error) {
	if value := os.Getenv(variable); value != "" {
		return strings.TrimSpace(value), nil
	}
	if named := os.Getenv(variable + "_FILE"); named != "" {
		data, err := os.ReadFile(named)
		if err != nil {
			return "", fmt.Errorf("%s_FILE: %w", variable, err)
		}
		return strings.TrimSpace(string(data)), nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}
