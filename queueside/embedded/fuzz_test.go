package embedded

import (
	"bytes"
	"maps"
	"testing"

	"github.com/txgate/txgate/queueside/storetest"
)

// FuzzStoreFiles overwrites a part of one file. Whatever is then read without an
// error must be a record that was written.
func FuzzStoreFiles(f *testing.F) {
	source := f.TempDir()
	s, model := mustOpen(f, source, small), storetest.Model{}
	for i := range 120 {
		key, value := numberedKey(i), bytes.Repeat([]byte{byte(i)}, 10+i)
		model[key] = value
		must(f, group(s, func() { s.Create(key, value) }))
		if i == 115 {
			must(f, checkpointNow(s))
		}
	}
	sound, names, dir := readImage(f, source), []string{treeName, segmentName(0), segmentName(1), sealName}, quickDir(f)
	for file := range names {
		f.Add(uint8(file), uint16(0), []byte{0xff})
		f.Add(uint8(file), uint16(4*pageSize+10), bytes.Repeat([]byte{0xff}, 12))
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte) {
		files, name := maps.Clone(sound), names[int(file)%len(names)]
		files[name] = bytes.Clone(files[name])
		copy(files[name][int(at)%len(files[name]):], patch)
		files.write(t, dir)
		Salvage(dir, nil)
		salvaged, err := Open(dir, small)
		if err != nil {
			return
		}
		defer salvaged.Close()
		must(t, group(salvaged, func() {
			records, err := salvaged.Scan(storetest.All)
			must(t, err)
			for _, record := range records {
				if !bytes.Equal(record.Value, model[record.Key]) {
					t.Errorf("%q has a value that was never written", record.Key)
				}
			}
		}))
	})
}
