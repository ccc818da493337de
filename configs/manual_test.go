package configs_test

import (
	"reflect"
	"regexp"
	"testing"

	"github.com/txgate/txgate/configs"
)

func TestTheManualNamesEverySetting(t *testing.T) {
	manual, err := configs.ReadText("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(reflect.Type)
	visit = func(section reflect.Type) {
		switch section.Kind() {
		case reflect.Pointer, reflect.Map, reflect.Slice:
			visit(section.Elem())
		case reflect.Struct:
			for field := range section.Fields() {
				key := field.Tag.Get("yaml")
				if key == "" || key == "-" {
					continue
				}
				if !field.Anonymous && !regexp.MustCompile("[`.]"+key+"[`.]").Match(manual) {
					t.Errorf("docs/configuration.md lacks %s, a setting of %s", key, section.Name())
				}
				visit(field.Type)
			}
		default:
		}
	}
	visit(reflect.TypeFor[configs.Config]())
}
