package soap

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/beevik/etree"
)

// MaxNumber is the highest message number.
const MaxNumber = math.MaxInt64

// ReadNumber reads an element's whole number, from least to MaxNumber.
func ReadNumber(e *etree.Element, least uint64) (uint64, *Fault) {
	n, err := parseNumber(Text(e))
	if err != nil || n < least {
		return 0, Invalid("%s is %.40q. Give a whole number from %d.", e.Tag, Text(e), least)
	}
	return n, nil
}

func parseNumber(text string) (uint64, error) {
	return strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 63)
}

// FormatNumber writes a whole number.
func FormatNumber(n uint64) string { return strconv.FormatUint(n, 10) }

func isTrue(text string) bool { return text == "1" || text == "true" }

func isBoolean(text string) bool { return isTrue(text) || text == "" || text == "0" || text == "false" }

const (
	day = 24 * time.Hour
	// longest is what any longer duration counts as.
	longest = 36500 * day
)

var (
	durationForm  = regexp.MustCompile(`^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?|\.\d+)S)?)?$`)
	durationUnits = [...]time.Duration{365 * day, 30 * day, day, time.Hour, time.Minute, time.Second}
)

// ReadDuration reads an element's xs:duration. A month counts as 30 days.
func ReadDuration(e *etree.Element) (time.Duration, *Fault) {
	text := Text(e)
	fields := durationForm.FindStringSubmatch(text)
	if fields == nil || text == "P" || strings.HasSuffix(text, "T") {
		return 0, Invalid("%s is %.40q. Give a duration such as PT30S.", e.Tag, text)
	}
	total := 0.0
	for i, field := range fields[1:] {
		count, _ := strconv.ParseFloat(field, 64) // Zero if absent, infinite if huge.
		total += count * float64(durationUnits[i])
	}
	return time.Duration(math.Round(min(total, float64(longest)))), nil
}

// FormatDuration writes an xs:duration.
func FormatDuration(d time.Duration) string {
	return "PT" + strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "S"
}

// ReadTime reads an element's xs:dateTime. One without a zone is in UTC.
func ReadTime(e *etree.Element) (time.Time, *Fault) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, Text(e)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, Invalid("%s is %.40q. Give a time such as 2030-01-31T12:00:00Z.", e.Tag, Text(e))
}

// FormatTime writes an xs:dateTime.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
