import java.util.ArrayList;

public class Kernels {
    static int row(int n) { return new ArrayList<Integer>().get(n); }
    static int bias(int n) { return new ArrayList<Integer>().get(n); }
    static int scale(int n) { return Math.multiplyExact(n, Integer.MAX_VALUE); }
    static int divide(int n) { return n / (n - n); }
    static int visit(int n) { return visit(n + 1) + 1; }

    static int wrapped(int n, boolean divides) {
        try {
            return divides ? divide(n) : scale(n);
        } catch (ArithmeticException error) {
            throw new IllegalStateException("the decode failed", error);
        }
    }

    public static void main(String[] words) {
        int n = Integer.parseInt(words[1]);
        switch (words[0]) {
            case "row" -> row(n);
            case "bias" -> bias(n);
            case "recursion" -> visit(n);
            default -> wrapped(n, words[0].equals("divide"));
        }
    }
}
