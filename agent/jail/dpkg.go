package jail

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"sagent/agent/internal/jailfs"
	"sagent/internal/sysroot"
	"sagent/internal/textfile"
)

const dpkgStatus = "var/lib/dpkg/status"

// packageList is a file of dpkg's or apt's with a record for each package or path.
type packageList struct {
	name    string
	records func(text string) []string
	key     func(record string) string
}

// packageLists are merged, since both the image and the site add to them.
var packageLists = []packageList{
	{dpkgStatus, paragraphs, packageOf},
	{"var/lib/apt/extended_states", paragraphs, packageOf},
	{"var/lib/dpkg/diversions", linesBy(3), func(record string) string { return strings.SplitN(record, "\n", 2)[0] }},
	{"var/lib/dpkg/statoverride", linesBy(1), func(record string) string { return record[strings.Index(record, "/")+1:] }},
	{"var/lib/dpkg/triggers/File", linesBy(1), strings.TrimSpace},
	{"var/lib/dpkg/arch", linesBy(1), strings.TrimSpace},
}

func paragraphs(text string) (records []string) {
	for record := range strings.SplitSeq(text, "\n\n") {
		if record = strings.Trim(record, "\n"); record != "" {
			records = append(records, record+"\n\n")
		}
	}
	return records
}

func linesBy(count int) func(string) []string {
	return func(text string) (records []string) {
		for lines := range slices.Chunk(slices.Collect(strings.Lines(text)), count) {
			records = append(records, strings.TrimSuffix(strings.Join(lines, ""), "\n")+"\n")
		}
		return records
	}
}

// packageOf tells architectures apart only where dpkg lets two be installed.
func packageOf(paragraph string) string {
	if sysroot.Field(paragraph, "Status") != "" && sysroot.Field(paragraph, "Multi-Arch") != "same" {
		return sysroot.Field(paragraph, "Package")
	}
	return sysroot.Field(paragraph, "Package") + ":" + sysroot.Field(paragraph, "Architecture")
}

// merge returns the image's records, and then those that only the jail has.
func (l packageList) merge(image, jail string) string {
	merged := l.records(image)
	inImage := map[string]bool{}
	for _, record := range merged {
		inImage[l.key(record)] = true
		// dpkg refuses a package that is there both with and without Multi-Arch.
		if name := sysroot.Field(record, "Package"); l.name == dpkgStatus {
			inImage[name], inImage[name+":"+sysroot.Field(record, "Architecture")] = true, true
		}
	}
	for _, record := range l.records(jail) {
		if !inImage[l.key(record)] {
			merged = append(merged, record)
		}
	}
	return strings.Join(merged, "")
}

// listsInBoth returns the package lists that a refresh merges, and so does not copy.
func (p *population) listsInBoth(isKept func(name string) bool) []packageList {
	return slices.DeleteFunc(slices.Clone(packageLists), func(l packageList) bool {
		inJail, _ := jailfs.Has(p.To, l.name) // the copy reports these
		inImage, _ := jailfs.Has(p.From, l.name)
		return !inJail || !inImage || isKept(l.name)
	})
}

func (p *population) mergeLists(lists []packageList) error {
	for _, l := range lists {
		image, err := readIn(p.From, l.name)
		if err != nil {
			return err
		}
		_, err = p.edit(l.name, 0o644, func(jail []byte) ([]byte, error) {
			merged := l.merge(image, string(jail))
			if p.DryRun && merged != string(jail) {
				p.changed("merge", l.name)
				return jail, nil
			}
			return []byte(merged), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// largestList is many times the status of all of Debian's packages.
const largestList = 256 << 20

// readIn returns "" for a file that root does not have.
func readIn(root, name string) (string, error) {
	if found, err := jailfs.Has(root, name); !found {
		return "", err
	}
	at, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return "", err
	}
	text, err := textfile.ReadFile(at, largestList)
	return string(text), err
}

// conffileSums returns the MD5 sum with which each of the jail's conffiles was installed.
func conffileSums(jail string) (map[string]string, error) {
	status, err := readIn(jail, dpkgStatus)
	sums := map[string]string{}
	for line := range strings.Lines(status) {
		if words := strings.Fields(line); strings.HasPrefix(line, " /etc/") && len(words) >= 2 && len(words[1]) == 32 {
			sums[inJail(words[0])] = words[1]
		}
	}
	return sums, err
}

// lockDpkg waits for a dpkg or apt that runs in the jail, and keeps others out until unlock.
func (p *population) lockDpkg(ctx context.Context) (unlock func(), err error) {
	at, err := securejoin.SecureJoin(p.To, "var/lib/dpkg/lock-frontend")
	if err != nil || p.DryRun {
		return func() {}, err
	}
	lock, err := os.OpenFile(at, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	} else if err == nil {
		err = p.awaitLock(ctx, lock, "Waiting for dpkg or apt in "+p.To+" to end.")
	}
	return func() { _ = lock.Close() }, err
}
