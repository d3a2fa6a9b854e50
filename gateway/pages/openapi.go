package pages

import (
	"cmp"
	_ "embed"
	"maps"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/neso/neso/protocol/pb"
)

// openapiYAML has the routes, and the schemas that are not simply a message of the gRPC service.
//
//go:embed openapi.yaml
var openapiYAML []byte

type object = map[string]any

// A route stands for one operation or, if its path has a part in brackets, for one with that part and one without.
type route struct {
	Call, Summary string
	// Body and Reply name a schema or a message; with [] in front, an array of it.
	Body, Reply, Media string
}

var (
	optionalPart = regexp.MustCompile(`\[(.*)]`)
	parameter    = regexp.MustCompile(`\{(\w+)}`)
)

// describe returns the OpenAPI description of the HTTP port.
func describe(version string) object {
	var source struct {
		Routes  []route
		Schemas object
	}
	if err := yaml.Unmarshal(openapiYAML, &source); err != nil {
		panic(err) // a test reads it
	}
	s, paths := schemas(source.Schemas), map[string]object{}
	for _, r := range source.Routes {
		method, pattern, _ := strings.Cut(r.Call, " ")
		for _, part := range []string{"", "$1"} {
			path := optionalPart.ReplaceAllString(pattern, part)
			operations := object{strings.ToLower(method): s.operation(r, path)}
			maps.Copy(operations, paths[path])
			paths[path] = operations
		}
	}
	return object{
		"openapi": "3.1.0",
		"info":    object{"title": "Neso", "version": version, "description": "The KServe v2 protocol with Triton's extensions, on the HTTP port."},
		"servers": []object{{"url": "{server}", "variables": object{"server": object{"default": "http://localhost:8000"}}}},
		"paths":   paths, "components": object{"schemas": s},
	}
}

type schemas object

func (s schemas) operation(r route, path string) object {
	content := func(media, name string) object {
		return object{cmp.Or(media, "application/json"): object{"schema": s.named(name)}}
	}
	success := object{"description": "Success"}
	if r.Reply != "" {
		success["content"] = content(r.Media, r.Reply)
	}
	parameters := []object{}
	for _, match := range parameter.FindAllStringSubmatch(path, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	operation := object{
		"summary": r.Summary, "parameters": parameters,
		"responses": object{"200": success, "default": object{"description": "Failure", "content": content("", "Error")}},
	}
	if r.Body != "" {
		operation["requestBody"] = object{"content": content("", r.Body)}
	}
	return operation
}

func reference(name string) object { return object{"$ref": "#/components/schemas/" + name} }

func (s schemas) named(name string) object {
	if element, ok := strings.CutPrefix(name, "[]"); ok {
		return object{"type": "array", "items": s.named(element)}
	}
	if s[name] != nil {
		return reference(name)
	}
	return s.message(cmp.Or(pb.File_grpc_service_proto.Messages().ByName(protoreflect.Name(name)), pb.File_model_config_proto.Messages().ByName(protoreflect.Name(name))))
}

// message adds the schema of a message as pb.JSON writes it, and refers to that.
func (s schemas) message(m protoreflect.MessageDescriptor) object {
	name := strings.TrimPrefix(string(m.FullName()), "inference.")
	if s[name] == nil {
		properties := object{}
		s[name] = object{"type": "object", "properties": properties}
		for i := range m.Fields().Len() {
			switch f := m.Fields().Get(i); {
			case f.IsMap():
				properties[string(f.Name())] = object{"type": "object", "additionalProperties": s.value(f.MapValue())}
			case f.IsList():
				properties[string(f.Name())] = object{"type": "array", "items": s.value(f)}
			default:
				properties[string(f.Name())] = s.value(f)
			}
		}
	}
	return reference(name)
}

func (s schemas) value(f protoreflect.FieldDescriptor) object {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return s.message(f.Message())
	case protoreflect.EnumKind:
		var names []protoreflect.Name
		for i := range f.Enum().Values().Len() {
			names = append(names, f.Enum().Values().Get(i).Name())
		}
		return object{"type": "string", "enum": names}
	case protoreflect.BoolKind:
		return object{"type": "boolean"}
	case protoreflect.StringKind, protoreflect.BytesKind:
		return object{"type": "string"}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return object{"type": "number"}
	}
	return object{"type": "integer"}
}
