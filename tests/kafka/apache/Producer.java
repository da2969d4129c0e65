import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/** BROKERS TOPIC COUNT: sends rows in Connect's envelopes, each to the partition that Java picks. */
public class Producer {
    public static void main(String[] arguments) throws Exception {
        Schema shop = SchemaBuilder.struct().field("rent", Decimal.schema(1)).build();
        Schema row = SchemaBuilder.struct()
            .field("id", Schema.STRING_SCHEMA)
            .field("shop", shop)
            .field("amount", Decimal.builder(2).optional().doc("In euros").build())
            .field("fees", SchemaBuilder.array(Decimal.schema(3)).build())
            .field("taxes", SchemaBuilder.map(Schema.STRING_SCHEMA, Decimal.schema(4)).build())
            .field("label", Schema.BOOLEAN_SCHEMA)
            .build();
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of(), false);
        String topic = arguments[1];
        Map<String, Object> config = Map.of("bootstrap.servers", arguments[0]);
        ByteArraySerializer bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(config, bytes, bytes)) {
            for (int n = 0; n < Integer.parseInt(arguments[2]); n++) {
                String id = (n % 2 == 0 ? "" : "caf\u00e9-") + n;
                Struct value = new Struct(row)
                    .put("id", id)
                    .put("shop", new Struct(shop).put("rent", BigDecimal.valueOf(n, 1)))
                    .put("amount", n == 0 ? null : BigDecimal.valueOf(1237L * (n - 100), 2))
                    .put("fees", List.of(BigDecimal.valueOf(n, 3)))
                    .put("taxes", Map.of("vat", BigDecimal.valueOf(n, 4)))
                    .put("label", n > 100);
                byte[] envelope = converter.fromConnectData(topic, row, value);
                producer.send(new ProducerRecord<>(topic, id.getBytes(UTF_8), envelope));
            }
        }
    }
}
