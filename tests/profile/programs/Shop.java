/** Prints a line when it is warm, and then runs one method or, after a line of input, another. */
public class Shop {
    static volatile long sink;

    static long price(long value) {
        for (int i = 0; i < 20000; i++) value = value * value + i;
        return value;
    }

    static long refund(long value) {
        for (int i = 0; i < 20000; i++) value = value * value - i;
        return value;
    }

    static void checkout() { sink = price(sink); }

    static void cancel() { sink = refund(sink); }

    public static void main(String[] arguments) throws Exception {
        for (Runnable step : new Runnable[] {Shop::checkout, Shop::cancel}) {
            for (int i = 0; i < 10000; i++) step.run();
            System.out.println("warm");
            while (System.in.available() == 0) for (int i = 0; i < 100; i++) step.run();
            System.in.read();
        }
    }
}
