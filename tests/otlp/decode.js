// OTLP through OpenTelemetry's own generated code. Each line of input gets one line of output:
//   {"request": BASE64}  gives the ExportMetricsServiceRequest as JSON,
//   {"response": {...}}  gives that ExportMetricsServiceResponse in base64.
const root = require("@opentelemetry/otlp-transformer/build/src/generated/root");
const { ExportMetricsServiceRequest: Request, ExportMetricsServiceResponse: Response } =
    root.opentelemetry.proto.collector.metrics.v1;

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { request, response } = JSON.parse(line);
    const result = response
        ? Buffer.from(Response.encode(Response.fromObject(response)).finish()).toString("base64")
        : Request.toObject(Request.decode(Buffer.from(request, "base64")),
                           { longs: String, enums: String });
    console.log(JSON.stringify(result));
});
