package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
)

// userFiles are the files that hold users, and the edits that wait to be saved.
type userFiles struct {
	config     *configs.Config
	configText []byte
	// passwords is nil if the config names no password file.
	passwords *access.PasswordFile
	// edits are in an order in which stopping halfway lets nobody in with the wrong rights.
	edits []userEdit
}

type userEdit struct {
	path string
	text []byte
}

func readUserFiles(path string) (*userFiles, error) {
	text, err := configs.ReadText(path)
	if err != nil {
		return nil, err
	}
	files := &userFiles{configText: text}
	if files.config, err = configs.ParseAccess(text, path); err != nil {
		return nil, err
	}
	if file := files.config.PasswordFile; file != nil {
		// The first user makes the file.
		if text, err = configs.ReadText(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if files.passwords, err = access.ParsePasswordFile(text, file.Path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (f *userFiles) inPasswordFile(name string) bool {
	return f.passwords != nil && f.passwords.Line(name) != 0
}

func (f *userFiles) has(name string) bool {
	return f.config.Users[name] != nil || f.inPasswordFile(name)
}

func (f *userFiles) noSuchUser(name string) error {
	return fmt.Errorf("%s has no user %q; check the spelling, or add it with \"txgate user add\"", f.config.File, name)
}

func (f *userFiles) add(name string, user configs.User, hash configs.Hash) error {
	if f.has(name) {
		return fmt.Errorf("the user %q exists; change the password with \"txgate user passwd\", or the rights in %s", name, f.config.File)
	}
	toPasswordFile := f.passwords != nil && hash != configs.Hash{}
	if !toPasswordFile {
		user.Password = hash.Text()
	}
	if !toPasswordFile || !reflect.ValueOf(user).IsZero() {
		if err := f.editConfig(configs.AddUser(f.configText, f.config.File, name, &user)); err != nil {
			return err
		}
	}
	if toPasswordFile {
		return f.editPasswords(f.passwords.With(name, hash))
	}
	return nil
}

func (f *userFiles) setPassword(name string, hash configs.Hash) error {
	switch user := f.config.Users[name]; {
	case !f.has(name):
		return f.noSuchUser(name)
	case name == access.Anonymous:
		return fmt.Errorf("%q stands for connections without a login, and has no password; add a user of another name", name)
	case f.inPasswordFile(name), f.passwords != nil && user.Password == "" && len(f.config.PasswordFile.Roles) == 0:
		// Moving into the file would otherwise give the user its roles.
		return f.editPasswords(f.passwords.With(name, hash))
	}
	return f.editConfig(configs.SetPassword(f.configText, f.config.File, name, hash))
}

func (f *userFiles) remove(name string) error {
	if !f.has(name) {
		return f.noSuchUser(name)
	}
	if f.inPasswordFile(name) {
		f.edits = append(f.edits, userEdit{f.config.PasswordFile.Path, f.passwords.Without(name)})
	}
	if f.config.Users[name] == nil {
		return nil
	}
	text, err := configs.RemoveUser(f.configText, f.config.File, name)
	if err != nil {
		return err
	}
	// A gateway would refuse to reload such a config, and so keep the user.
	_, before := configs.ParseFile(f.configText, f.config.File)
	if _, after := configs.ParseFile(text, f.config.File); after != nil && before == nil {
		return fmt.Errorf("nothing was changed, because without %q the config would be wrong:\n%w", name, after)
	}
	return f.editConfig(text, nil)
}

func (f *userFiles) editConfig(text []byte, err error) error {
	f.edits = append(f.edits, userEdit{f.config.File, text})
	return err
}

func (f *userFiles) editPasswords(text []byte, err error) error {
	f.edits = append(f.edits, userEdit{f.config.PasswordFile.Path, text})
	return err
}

// lock keeps two commands from losing each other's edits.
func (f *userFiles) lock(ctx context.Context) (unlock func(), err error) {
	path := f.config.File
	if f.passwords != nil {
		path = f.config.PasswordFile.Path
	}
	path = followLinks(path) + ".lock"
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := os.Mkdir(path, 0o700)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(20*time.Second))
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil, fmt.Errorf("another command is changing the users; if none is, remove %s", path)
	case err != nil:
		return nil, fmt.Errorf("cannot write in %s: %w; run this as a user who may", filepath.Dir(path), err)
	}
	return func() { _ = os.Remove(path) }, nil
}

func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func (f *userFiles) save() error {
	for _, edit := range f.edits {
		if err := f.replace(followLinks(edit.path), edit.text); err != nil {
			return fmt.Errorf("saving %s: %w", edit.path, err)
		}
	}
	return nil
}

// replace swaps a file in whole, with its mode and owner. A new one takes the
// config's, so that the gateway can read it and other users cannot.
func (f *userFiles) replace(path string, text []byte) error {
	mask := fs.ModePerm
	model, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		mask = 0o640
		model, err = os.Stat(f.config.File)
	}
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(text)
	if err := errors.Join(err, copyOwner(temp, model), temp.Chmod(model.Mode()&mask), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil || runtime.GOOS == "windows" { // which cannot sync a directory
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
