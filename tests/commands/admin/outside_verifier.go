// Checks a checkpoint or a proof with Go's sumdb packages, and none of our code.
//
//	outside_verifier VERIFIER-KEY TEXT [OLD-CHECKPOINT]
//
// It exits 1 if they refuse it.
package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func require(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func number(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	require(err)
	return value
}

func hashes(lines []string) (path []tlog.Hash) {
	for _, line := range lines {
		hash, err := tlog.ParseHash(line)
		require(err)
		path = append(path, hash)
	}
	return path
}

func open(checkpoint string) (int64, tlog.Hash) {
	verifier, err := note.NewVerifier(os.Args[1])
	require(err)
	opened, err := note.Open([]byte(checkpoint), note.VerifierList(verifier))
	require(err)
	lines := strings.Split(opened.Text, "\n")
	return number(lines[1]), hashes(lines[2:3])[0]
}

func main() {
	opening, checkpoint, _ := strings.Cut(os.Args[2], "\n\n")
	lines := strings.Split(opening, "\n")
	switch {
	case lines[0] == "c2sp.org/tlog-proof@v1":
		size, root := open(checkpoint)
		leaf, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra "))
		require(err)
		index := number(strings.TrimPrefix(lines[2], "index "))
		require(tlog.CheckRecord(hashes(lines[3:]), size, root, index, tlog.RecordHash(leaf)))
	case strings.HasPrefix(lines[0], "old "):
		size, root := open(checkpoint)
		oldSize, oldRoot := open(os.Args[3])
		require(tlog.CheckTree(hashes(lines[1:]), size, root, oldSize, oldRoot))
	default:
		open(os.Args[2])
	}
}
