// Reads one profile from stdin with Google's pprof, refuses what Pyroscope would by default, and
// prints its type and the time in each function as JSON.
package main

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"log"
	"os"
	"time"
	"unicode/utf8"

	"github.com/google/pprof/profile"
)

func require(holds bool, what any) {
	if !holds {
		log.Fatal(what)
	}
}

func main() {
	reader, err := gzip.NewReader(os.Stdin)
	require(err == nil, err)
	plain, err := io.ReadAll(reader)
	require(err == nil, err)
	parsed, err := profile.ParseUncompressed(plain)
	require(err == nil, err)
	err = parsed.CheckValid()
	require(err == nil, err)

	age := time.Since(time.Unix(0, parsed.TimeNanos))
	require(age < time.Hour && age > -10*time.Minute, "outside the ingestion window")
	require(len(plain) <= 4<<20, "more than 4 MiB")
	require(len(parsed.Sample) <= 16000, "more than 16,000 samples")
	require(len(parsed.SampleType) == 1, "each sample type makes a series")

	leaves := map[string]int64{}
	for _, sample := range parsed.Sample {
		require(len(sample.Label) == 0, "each sample label makes a series")
		leaves[sample.Location[0].Line[0].Function.Name] += sample.Value[0]
	}
	for _, function := range parsed.Function {
		require(utf8.ValidString(function.Name+" "+function.Filename), "a name is not UTF-8")
	}
	for _, mapping := range parsed.Mapping {
		require(utf8.ValidString(mapping.File+" "+mapping.BuildID), "a file is not UTF-8")
	}
	kind, period := parsed.SampleType[0], parsed.PeriodType
	err = json.NewEncoder(os.Stdout).Encode(map[string]any{
		"type":   kind.Type + ":" + kind.Unit + ":" + period.Type + ":" + period.Unit,
		"leaves": leaves,
	})
	require(err == nil, err)
}
