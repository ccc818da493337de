package soap

import (
	"strings"
	"testing"
)

func readFilter(expression string) (Filter, *Fault) {
	e := Queuing.NewText("Filter", expression)
	e.CreateAttr("xmlns:o", "urn:shop")
	e.CreateAttr("xmlns", string(Queuing))
	return ReadFilter(e)
}

const sale = `<!-- first --><sale xmlns:x="urn:shop" region="eu"><x:item n="2">tea</x:item><x:item n="10">cake</x:item><note>replace (it)</note></sale>`

func TestFiltersAreXPath(t *testing.T) {
	for expression, want := range map[string]bool{
		`/sale`: true, `/other`: false, `@region = "eu"`: true, `@region != 'eu'`: false,
		`o:item[@n > 9] = 'cake'`: true, `count(//o:item) = 2`: true, `sum(//@n) < 12`: false, `//item`: false,
		`//absent | //note`: true, `note = 'replace (it)'`: true, `starts-with(o:item[last()], 'c')`: true,
		`not(//absent)`: true, `string(absent)`: false, `0`: false, `//*[namespace-uri() = 'urn:shop']`: true,
	} {
		filter, fault := readFilter(expression)
		if fault != nil {
			t.Errorf("%s: %v", expression, fault)
		} else if got, err := filter.Matches([]byte(sale), "text/xml"); got != want || err != nil {
			t.Errorf("%s gave %v, %v", expression, got, err)
		}
	}
}

func TestAFilterCannotRunForever(t *testing.T) {
	filter, _ := readFilter(`//a[count(//a[count(//a) < 0]) > 0]`)
	_, err := filter.Matches([]byte("<r>"+strings.Repeat("<a/>", 2000)+"</r>"), "")
	if err == nil || err.Error() != errTooCostly.Error() {
		t.Errorf("got %v", err)
	}
}

func FuzzFilter(f *testing.F) {
	for _, seed := range []string{`o:item[@n > 9] = 'cake'`, `count(//*[contains(., "a")] | ../@*) mod 2`, `substring(note, 2, -1)`, `preceding::*[1]/following::*`} {
		f.Add(seed, []byte(sale))
	}
	f.Fuzz(func(t *testing.T, expression string, body []byte) {
		filter, fault := readFilter(expression)
		if fault != nil {
			return
		}
		matches, err := filter.Matches(body, "")
		if _, notXML := ReadXML(body, ""); matches && (err != nil || notXML != nil) {
			t.Errorf("%q matched %q: %v, %v", expression, body, err, notXML)
		}
	})
}
