package client

import "encoding/json"

// A Serializer turns keys or values into bytes. It must be safe for concurrent use.
type Serializer[T any] interface {
	// Serialize appends v to dst, which is empty but not nil, and returns the
	// result. A nil result is null: no key, or a tombstone.
	Serialize(dst []byte, v T) ([]byte, error)
}

// A Deserializer turns bytes into keys or values.
type Deserializer[T any] interface {
	// Deserialize decodes data, which is valid until the next Poll. It is not
	// called for null, which is read as T's zero value.
	Deserialize(data []byte) (T, error)
}

// Bytes passes byte slices through, keeping nil (null) apart from empty.
// It does not copy what it reads, so clone a slice to keep it past the next Poll.
type Bytes struct{}

// Serialize implements [Serializer].
func (Bytes) Serialize(dst, v []byte) ([]byte, error) {
	if v == nil {
		return nil, nil
	}
	return append(dst, v...), nil
}

// Deserialize implements [Deserializer].
func (Bytes) Deserialize(data []byte) ([]byte, error) { return data, nil }

// String stores a string as its bytes. As a key, the empty string means no key.
type String struct{}

// Serialize implements [Serializer].
func (String) Serialize(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }

// Deserialize implements [Deserializer].
func (String) Deserialize(data []byte) (string, error) { return string(data), nil }

// JSON stores a T as package encoding/json does.
type JSON[T any] struct{}

// Serialize implements [Serializer].
func (JSON[T]) Serialize(dst []byte, v T) ([]byte, error) {
	text, err := json.Marshal(v)
	return append(dst, text...), err
}

// Deserialize implements [Deserializer].
func (JSON[T]) Deserialize(data []byte) (T, error) {
	var v T
	err := json.Unmarshal(data, &v)
	return v, err
}
