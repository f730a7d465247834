package schedule

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/adhocore/gronx"
)

// A field is one column of an expression. gronx says which values its text stands
// for, and nothing more: its own search knows no daylight-saving rule, and its
// validator shares state between goroutines and passes text such as 1-2-3.
type field struct {
	name     string
	position int // as gronx counts
	min, max int
	names    []string // of the values from min on
	syntax   *regexp.Regexp
	at       func(value int) time.Time // a time at which the field has that value
}

var (
	secondField = field{name: "second", position: 0, max: 59, syntax: syntax(""),
		at: func(v int) time.Time { return time.Date(2001, 1, 1, 0, 0, v, 0, time.UTC) }}
	minuteField = field{name: "minute", position: 1, max: 59, syntax: syntax(""),
		at: func(v int) time.Time { return time.Date(2001, 1, 1, 0, v, 0, 0, time.UTC) }}
	hourField = field{name: "hour", position: 2, max: 23, syntax: syntax(""),
		at: func(v int) time.Time { return time.Date(2001, 1, 1, v, 0, 0, 0, time.UTC) }}
	monthDayField = field{name: "day of month", position: 3, min: 1, max: 31, syntax: syntax(`|L|\d+W`)}
	monthField    = field{name: "month", position: 4, min: 1, max: 12, syntax: syntax(""),
		names: strings.Fields("JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"),
		at:    func(v int) time.Time { return date(2001, time.Month(v), 1) }}
	weekDayField = field{name: "day of week", position: 5, max: 7, syntax: syntax(`|\dL|\d#[1-5]`),
		names: strings.Fields("SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")}

	letters      = regexp.MustCompile(`[A-Z]{3,}`)
	firstNumber  = regexp.MustCompile(`^\d+`)
	endsOnSunday = regexp.MustCompile(`^(0?[1-6])-0+(/|$)`)
)

func syntax(extra string) *regexp.Regexp {
	return regexp.MustCompile(`^((\*|\d+|\d+-\d+)(/\d{1,4})?` + extra + `)$`)
}

// values adds to s the values that text allows.
func (f field) values(text string, s *set) error {
	return f.each(text, func(allows func(time.Time) bool) {
		for v := f.min; v <= f.max; v++ {
			if allows(f.at(v)) {
				*s |= 1 << v
			}
		}
	})
}

// days adds to t the days that text allows.
func (f field) days(text string, t *monthTable) error {
	return f.each(text, func(allows func(time.Time) bool) {
		var seen monthTable
		for first := range calendarCycle {
			year, month, _ := first.Date()
			if *seen.of(year, month) != 0 {
				continue
			}
			*seen.of(year, month) = 1
			for day := first; day.Month() == month; day = day.Add(24 * time.Hour) {
				if allows(day) {
					*t.of(year, month) |= 1 << day.Day()
				}
			}
		}
	})
}

// each calls visit with a test for each item of the list in text.
func (f field) each(text string, visit func(allows func(time.Time) bool)) error {
	for item := range strings.SplitSeq(text, ",") {
		plain := letters.ReplaceAllStringFunc(item, f.number)
		if f.position == weekDayField.position {
			plain = endsOnSunday.ReplaceAllString(plain, "$1-7$2") // as in MON-SUN
		}
		if !f.syntax.MatchString(plain) {
			return fmt.Errorf("%s: %.20q is not a value, a range or a step", f.name, item)
		}
		var checker gronx.SegmentChecker
		var err error
		if digits := firstNumber.FindString(plain); digits != "" {
			if n, _ := strconv.Atoi(digits); n < f.min || n > f.max {
				err = strconv.ErrRange
			}
		}
		visit(func(t time.Time) (due bool) {
			if err == nil {
				checker.SetRef(t)
				due, err = checker.CheckDue(plain, f.position)
			}
			return due
		})
		if err != nil {
			return fmt.Errorf("%s: %.20q is out of range: values are from %d to %d, a range runs upwards, and a step is at least 1",
				f.name, item, f.min, f.max)
		}
	}
	return nil
}

// number turns a name, whole or cut short, into its value.
func (f field) number(word string) string {
	word, last := strings.CutSuffix(word, "L") // FRIL is the last Friday
	if last && f.position != weekDayField.position {
		word, last = word+"L", false
	}
	if i := slices.IndexFunc(f.names, func(name string) bool { return strings.HasPrefix(name, word) }); i >= 0 && len(word) >= 3 {
		word = strconv.Itoa(f.min + i)
	}
	if last {
		word += "L"
	}
	return word
}
